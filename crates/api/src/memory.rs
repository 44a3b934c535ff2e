//! Room for long listings.

const HUGE_PAGE: usize = 2 << 20;

/// Makes room for at least `more` items, in huge pages where there are any. Faulting small ones in, one by one,
/// takes a fifth of a long listing's time. What is never written costs nothing.
pub(crate) fn reserve_plenty<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() >= more {
        return;
    }
    items.reserve(more.max(8 * HUGE_PAGE / size_of::<T>().max(1)));
    #[cfg(target_os = "linux")]
    {
        let room = items.spare_capacity_mut();
        let (start, length) = (room.as_mut_ptr().cast::<u8>(), size_of_val(room));
        let skipped = start.align_offset(HUGE_PAGE).min(length);
        let (start, length) = (start.wrapping_add(skipped), (length - skipped) / HUGE_PAGE * HUGE_PAGE);
        // SAFETY: the range is within the vector's own memory, and this advice changes none of it.
        let _ = unsafe { rustix::mm::madvise(start.cast(), length, rustix::mm::Advice::LinuxHugepage) };
    }
}
