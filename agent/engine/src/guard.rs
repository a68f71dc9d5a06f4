//! Turns a provider's panic into the failure of its resource.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, anyhow};

thread_local! {
    static GUARDING: Cell<bool> = const { Cell::new(false) };
    static LAST_PANIC: RefCell<String> = const { RefCell::new(String::new()) };
}

/// The error names where the panic was, but not its text, which may quote part of a secret.
pub fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| match panic.location() {
            Some(location) if GUARDING.get() => LAST_PANIC.set(location.to_string()),
            _ => usual(panic),
        }));
    });
    let outer = GUARDING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    GUARDING.set(outer);
    result.unwrap_or_else(|_| Err(anyhow!("The provider crashed at {}; this is a bug in ragent", LAST_PANIC.take())))
}
