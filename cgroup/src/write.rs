//! Sets the limits of a pod's cgroups.
//!
//! ```text
//! from the pod inwards:  mark the old values and the new, raise memory.max
//! and back out:          move the line, lower memory.max, mark the new values alone
//! ```
//!
//! So wherever this is cut short, the mark names whatever is ours and the pod has room for its
//! containers, and no line moves before every margin is in place. `tests/model` tries each order in
//! which others can come between these steps.

use crate::error::{Error, Result, unless_gone};
use crate::files::Files;
use crate::limits::{Brake, Limits, Seen, swap_max};
use crate::mark::Claims;
use crate::read::MaxFile;
use crate::units::{Bytes, Limit, page_size};

/// What a cgroup's limits are to become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    /// [`Limits::by_kubelet`] as it was read. If that has changed since, nothing is written.
    pub from: Bytes,
    pub by_kubelet: Bytes,
    /// What a release leaves in `memory.max`.
    pub limit: Bytes,
    /// More than `limit` by the margin.
    pub max: Bytes,
    /// `None` lifts memlift's line, and leaves someone else's.
    pub line: Option<Bytes>,
    /// Whether `memory.max` falls even below what the cgroup holds.
    pub may_kill: bool,
}

/// Writes each setting; the pod's comes last. One that someone else has overtaken is left out, and
/// so is any move of `memory.max` that counts on it: a rise before it, or a fall after it. A fall
/// that is no longer `is_wanted` is left out too. The next read shows all that.
///
/// This blocks while the kernel reclaims. No other write of these cgroups' marks may overlap it.
pub fn write_pod(settings: &[(&dyn Files, Setting)], is_wanted: &dyn Fn() -> bool) -> Result<()> {
    let mut begun = Vec::new();
    for &(cgroup, to) in settings.iter().rev() {
        let may_rise = begun.iter().all(Option::is_some);
        begun.push(unless_overtaken(Write::begin(cgroup, to, may_rise))?);
    }
    let mut is_whole = true;
    for (at, write) in begun.into_iter().rev().enumerate() {
        let may_fall = |to: Setting| {
            Ok(is_wanted() && (to.may_kill || (is_whole && all_fit(&settings[..=at])?)))
        };
        let finished = write.map(|write| unless_overtaken(write.finish(&may_fall)));
        is_whole &= finished.transpose()?.flatten() == Some(true);
    }
    Ok(())
}

/// A container that was killed can still hold more than its limit: files in a tmpfs outlive it, and
/// need the pod's room.
fn all_fit(settings: &[(&dyn Files, Setting)]) -> Result<bool> {
    for (cgroup, to) in settings {
        if unless_gone(cgroup.read_load())?.is_none_or(|load| load.pinned > to.max) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn unless_overtaken<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Gone { .. } | Error::Overtaken { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// One cgroup's write, halfway through.
struct Write<'a> {
    cgroup: &'a dyn Files,
    to: Setting,
    line_now: Option<Bytes>,
    falling: Vec<(MaxFile, Limit)>,
}

impl<'a> Write<'a> {
    fn begin(cgroup: &'a dyn Files, to: Setting, may_rise: bool) -> Result<Self> {
        let path = || cgroup.path().to_owned();
        // The kernel would round it down, and it would no longer match its mark.
        let is_unaligned = |size: &Bytes| size.0 == 0 || !size.0.is_multiple_of(page_size().0);
        let mut sizes = [to.limit, to.max].into_iter().chain(to.line);
        if let Some(size) = sizes.find(is_unaligned) {
            return Err(Error::Unaligned { path: path(), size });
        }
        let seen = Seen::under(cgroup.read_mark()?, cgroup)?;
        let (now, max) = (seen.in_force(), Limit::Bytes(to.max));
        let line_now = match (now.brake, to.line) {
            _ if now.by_kubelet != Limit::Bytes(to.from) => Err(()),
            (Brake::Foreign(_), Some(_)) => Err(()),
            (Brake::Armed(line), _) => Ok(Some(line)),
            (Brake::Off | Brake::Foreign(_), _) => Ok(None),
        };
        let line_now = line_now.map_err(|()| Error::Overtaken { path: path() })?;
        let is_ours = |it: &Limits| it.max != it.by_kubelet;
        // A file with more from the kubelet stays: it is halfway through crun's two.
        let moves = |(_, it): &&(MaxFile, Limits)| {
            is_ours(it) || it.by_kubelet == now.by_kubelet || it.max < Limit::Bytes(to.limit)
        };
        let files = seen.0.iter().filter(moves);
        let (rising, falling): (Vec<_>, Vec<_>) = files
            .map(|(file, limits)| (*file, limits.max))
            .filter(|(_, value)| *value != max)
            .partition(|(_, value)| *value < max);
        if !may_rise && !rising.is_empty() {
            return Err(Error::Overtaken { path: path() });
        }

        // crun's two files can differ, and only a value of ours needs the mark.
        let limits = seen.0.iter().map(|(_, limits)| limits);
        let ours = limits.filter(|it| is_ours(it) && it.max != max);
        let earlier = ours.map(|it| it.max).max().and_then(Limit::bytes);
        cgroup.write_mark(Some(Claims {
            lines: [to.line, line_now],
            maxima: [Some(to.max), earlier],
            // A release in the middle of this takes no raise off, so it cannot kill for that.
            limit: to.limit.max(now.limit.bytes().unwrap_or_default()),
            by_kubelet: to.by_kubelet.min(to.from),
        }))?;
        for (file, value) in rising {
            swap_max(cgroup, file, value, max)?;
        }
        Ok(Self {
            cgroup,
            to,
            line_now,
            falling,
        })
    }

    /// Returns whether `memory.max` is as it should be.
    fn finish(self, may_fall: &dyn Fn(Setting) -> Result<bool>) -> Result<bool> {
        let Self { cgroup, to, .. } = self;
        if let Some(line) = to.line.filter(|_| to.line != self.line_now) {
            cgroup.write_high(Limit::Bytes(line))?;
        }
        let falls = self.falling.is_empty() || may_fall(to)?;
        for (file, value) in self.falling.iter().filter(|_| falls) {
            swap_max(cgroup, *file, *value, Limit::Bytes(to.max))?;
        }
        // Only now, or a container whose hold has ended would run on into its margin.
        if to.line.is_none() && self.line_now.is_some() {
            cgroup.write_high(Limit::Max)?;
        }
        if falls {
            let claims = Claims {
                lines: [to.line, None],
                maxima: [Some(to.max), None],
                limit: to.limit,
                by_kubelet: to.by_kubelet,
            };
            let is_plain = to.line.is_none() && to.max == to.by_kubelet;
            cgroup.write_mark((!is_plain).then_some(claims))?;
        }
        Ok(falls)
    }
}
