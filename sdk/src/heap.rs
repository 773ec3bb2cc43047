//! The allocator: dlmalloc, starting on a static heap.
//!
//! Rust's own allocator grows memory in every fresh instance. Growing takes a lock in the host's
//! kernel, and with it two threads of short calls are slower than one. Most calls fit this heap.
#![allow(unsafe_code, reason = "an allocator hands out raw memory")]

use std::alloc::{GlobalAlloc, Layout};
use std::arch::wasm32;
use std::cell::{Cell, UnsafeCell};
use std::ptr;

use dlmalloc::{Allocator, Dlmalloc};

const PAGE: usize = 64 * 1024;
const FIRST_HEAP: usize = 4 * PAGE;

#[repr(align(16))]
struct FirstHeap(UnsafeCell<[u8; FIRST_HEAP]>);

// SAFETY: a skill has one thread.
unsafe impl Sync for FirstHeap {}

static FIRST: FirstHeap = FirstHeap(UnsafeCell::new([0; FIRST_HEAP]));

struct Pages {
    first_taken: Cell<bool>,
}

// SAFETY: each region is zeroed, is handed out once, and is never taken back.
unsafe impl Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        if size <= FIRST_HEAP && !self.first_taken.replace(true) {
            return (FIRST.0.get().cast(), FIRST_HEAP, 0);
        }
        let pages = size.div_ceil(PAGE);
        match wasm32::memory_grow(0, pages) {
            usize::MAX => (ptr::null_mut(), 0, 0),
            start => (ptr::with_exposed_provenance_mut(start * PAGE), pages * PAGE, 0),
        }
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}

struct Heap(UnsafeCell<Dlmalloc<Pages>>);

// SAFETY: a skill has one thread.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap =
    Heap(UnsafeCell::new(Dlmalloc::new_with_allocator(Pages { first_taken: Cell::new(false) })));

// SAFETY: dlmalloc upholds the contract. With one thread and no re-entry, each borrow is the only one.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { (*self.0.get()).malloc(layout.size(), layout.align()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { (*self.0.get()).free(block, layout.size(), layout.align()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe { (*self.0.get()).realloc(block, layout.size(), layout.align(), size) }
    }
}
