//! Hands libFuzzer's inputs to one target. Its limits are in processor time, so a busy machine changes no result.
#![no_main]

use std::sync::LazyLock;

use ragent_fuzz::{Input, Scratch, TARGETS, Target, seeds};

/// An input that takes longer counts as a hang.
const SECONDS_FOR_AN_INPUT: libc::time_t = 20;

/// What `run` says.
struct Job {
    target: Target,
    seconds: libc::time_t,
}

static JOB: LazyLock<Job> = LazyLock::new(|| {
    let given = |name| std::env::var(name).unwrap();
    let name = given("FUZZ_TARGET");
    let (_, target) = *TARGETS.iter().find(|(known, _)| *known == name).expect("there is no such target");
    for (number, seed) in seeds(&name).iter().enumerate() {
        std::fs::write(format!("{}/seed-{number}", given("FUZZ_CORPUS")), seed).unwrap();
    }
    Job { target, seconds: given("FUZZ_SECONDS").parse().unwrap() }
});

thread_local! {
    static SCRATCH: Scratch = Scratch::new(std::env::var("FUZZ_SCRATCH").unwrap());
}

extern "C" fn give_up(_: libc::c_int) {
    std::process::abort()
}

fn prepare() {
    LazyLock::force(&JOB);
    // SAFETY: the handler only aborts, which a signal handler may do.
    unsafe { libc::signal(libc::SIGPROF, give_up as extern "C" fn(_) as libc::sighandler_t) };
}

fn watch_the_time() {
    let span = |tv_sec| libc::timeval { tv_sec, tv_usec: 0 };
    let timer = libc::itimerval { it_interval: span(0), it_value: span(SECONDS_FOR_AN_INPUT) };
    let mut used = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: each pointer is null where that is allowed, or else to a live value of the type that the call takes.
    unsafe {
        libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut());
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut used);
        if used.tv_sec >= JOB.seconds {
            // libFuzzer takes this as a request to finish.
            libc::raise(libc::SIGUSR1);
        }
    }
}

libfuzzer_sys::fuzz_target!(init: prepare(), |body: &[u8]| {
    watch_the_time();
    SCRATCH.with(|scratch| (JOB.target)(&Input { body, scratch }));
});
