//! What a driver, which lives in our process, makes us ask of the operating system.

use std::mem::MaybeUninit;

/// Runs `start_driver`, and then puts back the signal handlers that it replaced.
///
/// PoCL and its LLVM take over fifteen signals. Left alone, a division by zero anywhere in the process would go on
/// with a made-up quotient, and a stack overflow would lose Rust's message.
#[cfg(unix)]
pub fn keeping_signal_handlers<R>(start_driver: impl FnOnce() -> R) -> R {
    const STANDARD_SIGNALS: std::ops::Range<libc::c_int> = 1..32;
    let handler_of = |signal| {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: with no new action the call only writes to `action`, which has room for it.
        let known = unsafe { libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) } == 0;
        // SAFETY: the struct is integers and a nullable pointer, so the zeros that were not overwritten are valid.
        known.then(|| unsafe { action.assume_init() })
    };
    let before: Vec<_> = STANDARD_SIGNALS.filter_map(|signal| Some((signal, handler_of(signal)?))).collect();
    let result = start_driver();
    for (signal, action) in before {
        if handler_of(signal).is_some_and(|now| now.sa_sigaction != action.sa_sigaction) {
            // SAFETY: the program itself had installed this action for this signal.
            unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
        }
    }
    result
}

/// Runs `start_driver`: this system has no signals to keep.
#[cfg(not(unix))]
pub fn keeping_signal_handlers<R>(start_driver: impl FnOnce() -> R) -> R {
    start_driver()
}

/// Runs `start_loader`, and then mends the lists in the environment that it has read.
///
/// Khronos's loader cuts them in place at each colon, and so a child process would find only the first driver.
#[cfg(unix)]
pub fn keeping_environment<R>(start_loader: impl FnOnce() -> R) -> R {
    let _lists = [c"OCL_ICD_FILENAMES", c"OPENCL_LAYERS"].map(|name| {
        // SAFETY: the name is a C string. To change the environment beside other threads is `unsafe` in itself.
        let value = unsafe { libc::getenv(name.as_ptr()) };
        // SAFETY: a value is a C string, which stays where it is while the environment is left alone.
        (!value.is_null()).then(|| unsafe { KeptText::new(value) })
    });
    start_loader()
}

/// Runs `start_loader`: this system gives it a copy of each variable.
#[cfg(not(unix))]
pub fn keeping_environment<R>(start_loader: impl FnOnce() -> R) -> R {
    start_loader()
}

/// A C string, whose bytes are put back when this is dropped.
#[cfg(unix)]
struct KeptText(*mut u8, Vec<u8>);

#[cfg(unix)]
impl KeptText {
    /// # Safety
    /// `text` is a C string that outlives the result.
    unsafe fn new(text: *mut libc::c_char) -> KeptText {
        // SAFETY: the caller answers for it.
        KeptText(text.cast(), unsafe { std::ffi::CStr::from_ptr(text) }.to_bytes().into())
    }
}

#[cfg(unix)]
impl Drop for KeptText {
    fn drop(&mut self) {
        for (at, &byte) in self.1.iter().enumerate() {
            let place = self.0.wrapping_add(at);
            // SAFETY: the place is inside the string.
            if unsafe { place.read() } != byte {
                // SAFETY: likewise, and it can be written, as it has been.
                unsafe { place.write(byte) };
            }
        }
    }
}

/// The least allocation that is sure to contain a huge page.
pub const HUGE_ALLOCATION: usize = 4 << 20;

/// Asks for huge pages behind fresh memory: faulting it in 4 KiB at a time takes longer than most kernels.
#[cfg(target_os = "linux")]
pub fn prefer_huge_pages<T>(fresh: &mut [MaybeUninit<T>]) {
    const HUGE_PAGE: usize = HUGE_ALLOCATION / 2;
    let (start, bytes) = (fresh.as_mut_ptr().cast::<u8>(), size_of_val(fresh));
    if bytes >= HUGE_ALLOCATION {
        let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        let whole_pages = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies inside `fresh`, and this advice changes no contents. A refusal costs only time.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
}

/// Does nothing: this system takes no such advice.
#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages<T>(_fresh: &mut [MaybeUninit<T>]) {}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_was_cut_in_place_is_mended() {
        let mut list = *b"first.so:second.so\0";
        let start = list.as_mut_ptr();
        // SAFETY: the list is a C string, and is dropped last.
        let kept = unsafe { KeptText::new(start.cast()) };
        // SAFETY: this is its colon.
        unsafe { start.wrapping_add(8).write(0) };
        drop(kept);
        assert_eq!(&list, b"first.so:second.so\0");
    }
}
