//! Opens the one session that a command runs in, shows progress while it loads, and connects Ctrl-C to it.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use std::{process, thread};

use ashlar_cube::{Canceller, Cells, Engine, EngineBuilder, Error, Progress, Session};
use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget};

use crate::args::EngineArgs;
use crate::columns::Mentions;
use crate::failure::{Failure, INTERRUPTED};

/// A load that ends sooner than this shows nothing, where a spinner would only flicker.
const PATIENCE: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(100);

static CANCELLER: OnceLock<Canceller> = OnceLock::new();
static LISTENER: Mutex<Option<Sender<()>>> = Mutex::new(None);

/// Opens a session for one question. Of a data file it loads just the columns that are mentioned.
pub fn ask(
    args: &EngineArgs,
    mentions: Option<Mentions>,
    question: impl Fn(&Session) -> ashlar_cube::Result<Cells>,
) -> Result<Cells, Failure> {
    let is_narrowed = Arc::new(AtomicBool::new(false));
    let builder = mentions.into_iter().fold(Engine::builder(), |builder, mentions| {
        let is_narrowed = is_narrowed.clone();
        builder.with_file_columns(move |column| {
            is_narrowed.store(true, Ordering::Relaxed);
            mentions.include(column)
        })
    });
    match question(&*open_with(builder, args)?) {
        // A misspelt name is told which columns there are.
        Err(Error::Query(_)) if is_narrowed.load(Ordering::Relaxed) => Ok(question(&*open(args)?)?),
        answer => Ok(answer?),
    }
}

pub fn open(args: &EngineArgs) -> Result<ManuallyDrop<Session>, Failure> {
    open_with(Engine::builder(), args)
}

/// The session is never dropped: the process is about to end, and that frees a large engine faster than it can itself.
fn open_with(builder: EngineBuilder, args: &EngineArgs) -> Result<ManuallyDrop<Session>, Failure> {
    let spinner = ProgressBar::new_spinner().with_message(format!("opening {}", args.model.display()));
    spinner.set_draw_target(ProgressDrawTarget::hidden());
    handle_ctrl_c(spinner.clone());

    let mut builder = builder.with_file(&args.model).with_progress({
        let spinner = spinner.clone();
        move |Progress { table, step, rows, .. }| {
            spinner.set_message(format!("{step} {table}: {} rows", HumanCount(rows)))
        }
    });
    if let Some(threads) = args.threads {
        builder = builder.with_threads(threads.get());
    }
    if let Some(folder) = &args.state {
        builder = builder.with_state(folder);
    }
    if let Some(cluster) = args.cluster.cluster()? {
        builder = builder.with_transport(Arc::new(cluster));
    }
    let mut session = spinning(&spinner, || builder.open())?.session();
    // Sorting needed room for the rows twice over, and the allocator would keep it for a while.
    // SAFETY: this has no precondition. It only hands free pages back to the system.
    unsafe { libmimalloc_sys::mi_collect(true) };
    args.limits.store_in(session.context_mut());
    args.role.iter().try_for_each(|role| session.assume_role(role))?;
    CANCELLER.get_or_init(|| session.canceller());
    Ok(ManuallyDrop::new(session))
}

/// Makes the next Ctrl-C or SIGTERM arrive here, for a command that ends in its own way. One more ends the process.
pub fn wait_for_signal() -> Receiver<()> {
    let (sender, signal) = mpsc::channel();
    *LISTENER.lock().expect("nothing panics while it holds this") = Some(sender);
    signal
}

/// Makes Ctrl-C stop the running query, or the process if there is none.
fn handle_ctrl_c(spinner: ProgressBar) {
    // Should this fail, Ctrl-C still ends the process, which is no reason to refuse the command.
    let _ = ctrlc::set_handler(move || {
        let is_heard = LISTENER.lock().is_ok_and(|mut listener| listener.take().is_some_and(|it| it.send(()).is_ok()));
        if !is_heard && !CANCELLER.get().is_some_and(Canceller::cancel) {
            spinner.finish_and_clear();
            process::exit(INTERRUPTED.into());
        }
    });
}

/// Runs `work`, and turns `spinner` if that takes long. It draws only on a terminal.
fn spinning<T>(spinner: &ProgressBar, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            let outlasts = |time| done.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if outlasts(PATIENCE) {
                spinner.set_draw_target(ProgressDrawTarget::stderr());
                while outlasts(FRAME) {
                    spinner.tick();
                }
                spinner.finish_and_clear();
            }
        });
        work()
    })
}
