//! A way in to the native equivalents, for `tests/fuzz`.

use std::hint::black_box;
use std::sync::Arc;

use super::apt;
use super::context::Context;
use super::known_files::KNOWN_FILES;
use crate::host::Host;
use crate::tree::Tree;

/// Runs each as on Debian, with `text` for the facts that they take apart. Returns what they found.
pub(crate) fn run_all(host: Host, text: &str) -> Tree {
    let fixed =
        [("kernel", "Linux"), ("osfamily", "Debian"), ("operatingsystem", "Debian"), ("service_provider", "systemd")];
    let varied = ["operatingsystemrelease", "operatingsystemmajrelease", "macaddress", "puppetversion"];
    let inputs = fixed.into_iter().chain(varied.map(|name| (name, text)));
    let mut context = Context {
        host: Arc::new(host),
        agent: Arc::default(),
        inputs: inputs.map(|(name, value)| (name.to_owned(), value.into())).collect(),
        blocked: Vec::new(),
        cache_dir: None,
        outputs: Arc::default(),
        found: Tree::new(),
    };
    for known in KNOWN_FILES {
        let _ = (known.resolve)(&mut context);
    }
    black_box(apt::inputs(&context));
    context.found
}
