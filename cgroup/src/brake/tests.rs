//! Runs the real `write` and `release` against each other, one system call at a time.

use std::cell::{Cell, RefCell};

use super::*;

const OLD: Bytes = Bytes(4096);
const NEW: Bytes = Bytes(8192);
const WITH_MARGIN: Bytes = Bytes(12288);

const WATCHING: Setting = Setting {
    limit: NEW,
    max: NEW,
    line: Some(OLD),
};
const BRAKING: Setting = Setting {
    limit: NEW,
    max: WITH_MARGIN,
    line: Some(NEW),
};
const PLAIN: Setting = Setting {
    line: None,
    ..WATCHING
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Kernel {
    max: Limit,
    high: Limit,
    mark: Option<Mark>,
}

const OFF: Kernel = Kernel {
    max: Limit::Bytes(NEW),
    high: Limit::Max,
    mark: None,
};

const ARMED: Kernel = Kernel {
    high: Limit::Bytes(OLD),
    mark: Some(Mark::Known(Claims {
        lines: [Some(OLD), None],
        margins: [None; 2],
        limit: NEW,
    })),
    ..OFF
};

const AT_LIMIT: Kernel = Kernel {
    max: Limit::Bytes(WITH_MARGIN),
    high: Limit::Bytes(NEW),
    mark: Some(Mark::Known(Claims {
        lines: [Some(NEW), None],
        margins: [Some(WITH_MARGIN), None],
        limit: NEW,
    })),
};

/// Replays what a caller has seen so far, lets it take one more step, and fails the rest.
struct Replay<'a> {
    seen: &'a [Kernel],
    kernel: RefCell<Kernel>,
    calls: Cell<usize>,
}

impl Replay<'_> {
    fn step<T>(&self, call: impl FnOnce(&mut Kernel) -> T) -> Result<T> {
        let index = self.calls.replace(self.calls.get() + 1);
        match self.seen.get(index).copied() {
            Some(mut then) => Ok(call(&mut then)),
            None if index == self.seen.len() => Ok(call(&mut self.kernel.borrow_mut())),
            None => Err(Error::io("go on", "model".into(), Errno::AGAIN)),
        }
    }
}

impl Steps for Replay<'_> {
    fn path(&self) -> &Path {
        Path::new("model")
    }

    fn read_high(&self) -> Result<Limit> {
        self.step(|kernel| kernel.high)
    }

    fn write_high(&self, high: Limit) -> Result<()> {
        self.step(|kernel| kernel.high = high)
    }

    fn read_mark(&self) -> Result<Option<Mark>> {
        self.step(|kernel| kernel.mark)
    }

    fn read_max(&self) -> Result<Vec<(MaxFile, Limit)>> {
        self.step(|kernel| vec![(MaxFile::Own, kernel.max)])
    }

    fn write_max(&self, _: MaxFile, max: Limit) -> Result<()> {
        self.step(|kernel| kernel.max = max)
    }

    fn write_mark(&self, claims: Claims) -> Result<()> {
        self.step(|kernel| kernel.mark = Some(Mark::Known(claims)))
    }

    fn remove_mark(&self) -> Result<()> {
        self.step(|kernel| kernel.mark = None)
    }
}

#[derive(Clone)]
struct Caller {
    run: fn(&Replay<'_>) -> Result<()>,
    seen: Vec<Kernel>,
    succeeded: Option<bool>,
}

impl Caller {
    fn new(run: fn(&Replay<'_>) -> Result<()>) -> Self {
        Self {
            run,
            seen: Vec::new(),
            succeeded: None,
        }
    }

    fn arming() -> Self {
        Self::new(|cgroup| write(cgroup, NEW, BRAKING, || true))
    }

    fn releasing() -> Self {
        Self::new(|cgroup| release(cgroup).map(drop))
    }

    fn advance(&mut self, kernel: Kernel) -> Kernel {
        let replay = Replay {
            seen: &self.seen,
            kernel: RefCell::new(kernel),
            calls: Cell::new(0),
        };
        let result = (self.run)(&replay);
        let (calls, after) = (replay.calls.get(), replay.kernel.into_inner());
        self.seen.push(kernel);
        self.succeeded = (calls <= self.seen.len()).then_some(result.is_ok());
        after
    }
}

/// How each interleaving ends, and whether every caller succeeded in it.
fn endings(kernel: Kernel, callers: &[Caller]) -> Vec<(Kernel, bool)> {
    let mut all = Vec::new();
    for index in (0..callers.len()).filter(|index| callers[*index].succeeded.is_none()) {
        let mut callers = callers.to_vec();
        let kernel = callers[index].advance(kernel);
        all.extend(endings(kernel, &callers));
    }
    if all.is_empty() {
        let succeeded = callers.iter().all(|caller| caller.succeeded == Some(true));
        all.push((kernel, succeeded));
    }
    all
}

fn has_unmarked_line(kernel: Kernel) -> bool {
    let claimed = |high: Bytes| kernel.mark.is_some_and(|mark| mark.claims(high));
    kernel.high.bytes().is_some_and(|high| !claimed(high))
}

#[test]
fn no_interleaving_of_write_and_release_leaves_an_unmarked_line() {
    let reset = Kernel {
        high: Limit::Max,
        ..ARMED
    };
    let unknown = Kernel {
        mark: Some(Mark::Unknown),
        ..ARMED
    };
    for start in [OFF, ARMED, reset, unknown] {
        let all = endings(start, &[Caller::arming(), Caller::releasing()]);
        assert!(all.len() > 10, "only {} interleavings", all.len());
        for (end, succeeded) in all {
            assert!(succeeded, "a call failed: {start:?} became {end:?}");
            assert!(!has_unmarked_line(end), "{start:?} became {end:?}");
        }
    }
}

#[test]
fn a_margin_that_comes_while_a_release_looks_goes_with_it() {
    let (mut releasing, mut kernel) = (Caller::releasing(), ARMED);
    while kernel.high != Limit::Max {
        kernel = releasing.advance(kernel);
    }
    assert_eq!(endings(AT_LIMIT, &[releasing]), [(OFF, true)]);
}

#[test]
fn no_mark_makes_a_release_raise_a_limit() {
    let forged = Claims {
        lines: [None; 2],
        margins: [Some(NEW), None],
        limit: WITH_MARGIN,
    };
    let start = Kernel {
        mark: Some(Mark::Known(forged)),
        ..OFF
    };
    assert_eq!(endings(start, &[Caller::releasing()]), [(OFF, true)]);
}

#[test]
fn two_releases_at_once_both_succeed() {
    for ending in endings(AT_LIMIT, &[Caller::releasing(), Caller::releasing()]) {
        assert_eq!(ending, (OFF, true));
    }
}

#[test]
fn whatever_a_caller_killed_at_any_step_leaves_a_release_undoes() {
    let callers = [
        Caller::arming(),
        Caller::new(|cgroup| write(cgroup, NEW, WATCHING, || true)),
        Caller::new(|cgroup| write(cgroup, NEW, PLAIN, || true)),
        Caller::releasing(),
    ];
    for start in [OFF, ARMED, AT_LIMIT] {
        for mut caller in callers.clone() {
            let mut kernel = start;
            while caller.succeeded.is_none() {
                kernel = caller.advance(kernel);
                let released = endings(kernel, &[Caller::releasing()]);
                assert_eq!(released, [(OFF, true)], "{start:?} became {kernel:?}");
            }
        }
    }
}

/// A cgroup that takes only so many writes of the mark.
struct Rationed {
    high: Cell<Limit>,
    marks_left: Cell<u32>,
}

impl Steps for Rationed {
    fn path(&self) -> &Path {
        Path::new("model")
    }

    fn read_high(&self) -> Result<Limit> {
        Ok(self.high.get())
    }

    fn write_high(&self, high: Limit) -> Result<()> {
        self.high.set(high);
        Ok(())
    }

    fn read_mark(&self) -> Result<Option<Mark>> {
        Ok(None)
    }

    fn read_max(&self) -> Result<Vec<(MaxFile, Limit)>> {
        Ok(vec![(MaxFile::Own, Limit::Bytes(NEW))])
    }

    fn write_max(&self, _: MaxFile, max: Limit) -> Result<()> {
        panic!("{max} is written, though the limit stays");
    }

    fn write_mark(&self, _: Claims) -> Result<()> {
        let left = self.marks_left.get().checked_sub(1);
        left.map(|left| self.marks_left.set(left))
            .ok_or_else(|| Error::io("mark", "model".into(), Errno::NOSPC))
    }

    fn remove_mark(&self) -> Result<()> {
        Ok(())
    }
}

#[test]
fn nothing_is_armed_if_either_mark_cannot_be_written() {
    for marks in [0, 1] {
        let cgroup = Rationed {
            high: Cell::new(Limit::Max),
            marks_left: Cell::new(marks),
        };
        assert!(matches!(
            write(&cgroup, NEW, WATCHING, || true),
            Err(Error::Io { .. })
        ));
        assert_eq!(cgroup.high.get(), Limit::Max);
    }
}
