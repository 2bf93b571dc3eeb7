//! The MPI library, loaded when a program asks for it, so that no build needs one. This is all the code that calls it.
//!
//! MPI fixes the names of its functions but not its binary interface. There are two in use: Open MPI's, whose handles
//! are addresses, and MPICH's, whose handles are numbers. Errors end the job, as MPI does by default.

use std::{
    ffi::{OsStr, c_int, c_void},
    mem, ptr, thread,
    time::{Duration, Instant},
};

use dlopen2::raw::Library;

/// Counts are 32-bit, so a longer message goes as several.
const MAX_MESSAGE_BYTES: usize = 1 << 30;
/// `MPI_THREAD_SERIALIZED` in both interfaces.
const ONE_THREAD_AT_A_TIME: c_int = 2;
const MPICH_WORLD: c_int = 0x4400_0000;
const MPICH_BYTE: c_int = 0x4c00_010d;

/// What arraze asks of MPI, whichever library it is.
pub trait Transport: Send {
    /// This process's rank, and the number of ranks.
    fn position(&self) -> (usize, usize);

    /// Every rank's word.
    fn gather(&mut self, word: u64) -> Vec<u64>;

    /// Sends to and receives from ranks, and calls `meanwhile` once all is under way. A pair's messages keep their order.
    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, Vec<u8>)], meanwhile: &mut dyn FnMut());

    /// Leaves the job, as every rank must. Nothing may be called after it.
    fn finish(&mut self);
}

/// Loads a library and joins the job.
pub fn join(path: &OsStr) -> Result<Box<dyn Transport>, dlopen2::Error> {
    // Open MPI's plug-ins look for its symbols among the program's.
    #[cfg(unix)]
    let flags = Some(libc::RTLD_NOW | libc::RTLD_GLOBAL);
    #[cfg(not(unix))]
    let flags = None;
    let library = Box::leak(Box::new(Library::open_with_flags(path, flags)?));
    // SAFETY: only the symbol's address is taken.
    let address = |name| unsafe { library.symbol::<*const c_void>(name) }.map(<*const c_void>::expose_provenance);
    Ok(match address("ompi_mpi_comm_world") {
        Ok(world) => Box::new(Mpi::join(library, world, address("ompi_mpi_byte")?)?),
        Err(_) => Box::new(Mpi::join(library, MPICH_WORLD, MPICH_BYTE)?),
    })
}

/// Declares the functions of MPI, for handles of type `H`.
macro_rules! functions {
    ($($field:ident = $name:ident($($parameter:ty),*);)*) => {
        struct Functions<H> {
            $($field: unsafe extern "C" fn($($parameter),*) -> c_int,)*
        }

        impl<H> Functions<H> {
            fn of(library: &'static Library) -> Result<Self, dlopen2::Error> {
                // SAFETY: the signatures are those of the standard, and the library is never unloaded.
                Ok(unsafe { Functions { $($field: library.symbol(stringify!($name))?,)* } })
            }
        }
    };
}

functions! {
    is_started = MPI_Initialized(&mut c_int);
    start = MPI_Init_thread(*mut c_void, *mut c_void, c_int, &mut c_int);
    finalize = MPI_Finalize();
    duplicate = MPI_Comm_dup(H, &mut H);
    rank = MPI_Comm_rank(H, &mut c_int);
    size = MPI_Comm_size(H, &mut c_int);
    send = MPI_Isend(*const u8, c_int, H, c_int, c_int, H, &mut H);
    receive = MPI_Irecv(*mut u8, c_int, H, c_int, c_int, H, &mut H);
    gather = MPI_Iallgather(*const u64, c_int, H, *mut u64, c_int, H, H, &mut H);
    test = MPI_Test(&mut H, &mut c_int, &mut Status);
}

/// More room than either library's `MPI_Status` takes.
type Status = [u64; 8];

struct Mpi<H> {
    call: Functions<H>,
    /// A copy of the world, so that no message meets one of the program's own.
    world: H,
    byte: H,
    position: (usize, usize),
    /// Whether arraze started MPI. If the program did, it is the program's to finalise.
    is_ours: bool,
}

impl<H: Copy + Default> Mpi<H> {
    fn join(library: &'static Library, everyone: H, byte: H) -> Result<Self, dlopen2::Error> {
        let call = Functions::of(library)?;
        let (mut was_started, mut world, mut rank, mut size) = (0, H::default(), 0, 0);
        // SAFETY: MPI is started once and before all else, it may be given no command line, and the handle is its own.
        unsafe {
            (call.is_started)(&mut was_started);
            if was_started == 0 {
                (call.start)(ptr::null_mut(), ptr::null_mut(), ONE_THREAD_AT_A_TIME, &mut 0);
            }
            (call.duplicate)(everyone, &mut world);
            (call.rank)(world, &mut rank);
            (call.size)(world, &mut size);
        }
        Ok(Mpi { call, world, byte, position: (rank as usize, size as usize), is_ours: was_started == 0 })
    }

    /// MPI's own wait spins, and so takes the core from the kernels that it should overlap. This one soon sleeps.
    fn wait(&self, requests: impl IntoIterator<Item = H>) {
        let started = Instant::now();
        for mut request in requests {
            let mut is_done = 0;
            // SAFETY: the request is live until a test finds it done, which ends the loop.
            while unsafe { (self.call.test)(&mut request, &mut is_done, &mut Status::default()) } == 0 && is_done == 0 {
                match started.elapsed() {
                    waited if waited < Duration::from_micros(300) => thread::yield_now(),
                    waited => thread::sleep((waited / 64).min(Duration::from_millis(1))),
                }
            }
        }
    }
}

impl<H: Copy + Default + Send> Transport for Mpi<H> {
    fn position(&self) -> (usize, usize) {
        self.position
    }

    fn gather(&mut self, word: u64) -> Vec<u64> {
        let (mut words, mut request) = (vec![0; self.position.1], H::default());
        // SAFETY: there is room for eight bytes from each rank, and both buffers outlive the wait.
        unsafe { (self.call.gather)(&word, 8, self.byte, words.as_mut_ptr(), 8, self.byte, self.world, &mut request) };
        self.wait([request]);
        words
    }

    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, Vec<u8>)], meanwhile: &mut dyn FnMut()) {
        let (Mpi { call, world, byte, .. }, mut requests) = (&*self, Vec::new());
        let guard = AbortOnUnwind;
        for (from, bytes) in receives {
            for part in bytes.chunks_mut(MAX_MESSAGE_BYTES) {
                let (len, mut request) = (part.len() as c_int, H::default());
                // SAFETY: `part` has `len` bytes, and is borrowed until the wait, which not even a panic skips.
                unsafe { (call.receive)(part.as_mut_ptr(), len, *byte, *from as c_int, 0, *world, &mut request) };
                requests.push(request);
            }
        }
        for (to, bytes) in sends {
            for part in bytes.chunks(MAX_MESSAGE_BYTES) {
                let (len, mut request) = (part.len() as c_int, H::default());
                // SAFETY: as for receiving.
                unsafe { (call.send)(part.as_ptr(), len, *byte, *to as c_int, 0, *world, &mut request) };
                requests.push(request);
            }
        }
        meanwhile();
        self.wait(requests);
        mem::forget(guard);
    }

    fn finish(&mut self) {
        if self.is_ours {
            // SAFETY: every request has been waited for.
            unsafe { (self.call.finalize)() };
        }
    }
}

/// Keeps a panic from freeing what MPI still reads or writes.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// Has `farewell` called with the exit status when the process exits, or with 0 where the C library does not tell it.
pub fn on_exit(farewell: extern "C" fn(c_int, *mut c_void)) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        on_exit(farewell, ptr::null_mut());
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    {
        static FAREWELL: std::sync::OnceLock<extern "C" fn(c_int, *mut c_void)> = std::sync::OnceLock::new();
        unsafe extern "C" {
            safe fn atexit(function: extern "C" fn()) -> c_int;
        }
        extern "C" fn without_status() {
            FAREWELL.get().inspect(|farewell| farewell(0, ptr::null_mut()));
        }
        FAREWELL.get_or_init(|| farewell);
        atexit(without_status);
    }
}

/// Ends this process without leaving the job, at which the launcher ends the other ranks. An exit handler may call it.
pub fn desert() -> ! {
    unsafe extern "C" {
        safe fn _exit(status: c_int) -> !;
    }
    _exit(1)
}
