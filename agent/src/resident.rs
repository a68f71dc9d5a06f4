//! Keeps the process small.

use nix::libc::{self, c_int, c_void, dl_phdr_info};

/// Unmaps the pages of this program's code, most of which only the start needed. Those that are needed again come
/// back from the file, as they first did.
pub fn release_code() {
    unsafe extern "C" fn release(object: *mut dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, with this many headers.
        let (base, headers) = unsafe {
            ((*object).dlpi_addr as usize, std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()))
        };
        // No page size is larger, so the range is whole pages that no writable segment shares.
        const ALIGNMENT: usize = 64 << 10;
        for header in headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
            let start = base + header.p_vaddr as usize;
            let (first, end) = (start.next_multiple_of(ALIGNMENT), start + header.p_filesz as usize);
            let length = end.saturating_sub(first) / ALIGNMENT * ALIGNMENT;
            // SAFETY: the segment is read-only and mapped from the file, so its content stays what it is.
            unsafe { libc::madvise(first as *mut c_void, length, libc::MADV_DONTNEED) };
        }
        // The program itself comes first. Its libraries are shared with other processes.
        1
    }
    // SAFETY: the callback keeps no pointer, and takes no data.
    unsafe { libc::dl_iterate_phdr(Some(release), std::ptr::null_mut()) };
}
