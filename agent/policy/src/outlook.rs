//! What holds for every pod on the node.

use crate::cause::Cause;
use crate::config::{CgroupAccess, Config, Mode};
use crate::resize::Lowering;
use crate::units::Moment;
use crate::view::{ApiServer, NodeView, Version};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Support {
    /// The API server's version, the node or the first list of pods is still to come.
    Unknown,
    /// The cause and the cure.
    Lacking(String),
    Resizes(Lowering),
}

impl Support {
    pub(crate) fn of(config: &Config, api: ApiServer, node: NodeView) -> Self {
        let upgrade = "upgrade to Kubernetes 1.33 or later, with InPlacePodVerticalScaling on";
        match (&config.cgroups, api, node.kubelet) {
            (CgroupAccess::Unusable(why), ..) => Self::Lacking(why.clone()),
            (_, ApiServer::CannotResize(Version(minor)), _) => Self::Lacking(format!(
                "the API server (1.{minor}) does not serve pods/resize; {upgrade}"
            )),
            (_, _, Version(minor)) if node.kubelet < Version::FIRST_WITH_RESIZE => Self::Lacking(
                format!("this node's kubelet (1.{minor}) does not act on pods/resize; {upgrade}"),
            ),
            (_, ApiServer::Resizes(server), kubelet)
                if server.min(kubelet) < Version::FIRST_WITH_LOWERING =>
            {
                Self::Resizes(Lowering::Forbidden)
            }
            _ => Self::Resizes(Lowering::Allowed),
        }
    }

    /// What the operator should know about it.
    pub(crate) fn remark(&self) -> Option<String> {
        match self {
            Self::Lacking(why) => Some(format!("memlift changes nothing on this node: {why}")),
            Self::Resizes(Lowering::Forbidden) => Some(
                "Kubernetes 1.33 cannot lower a memory limit, so raises on this node last as long as \
                 their pods; upgrade the API server and the kubelet to 1.34 to get memory back"
                    .into(),
            ),
            Self::Unknown | Self::Resizes(Lowering::Allowed) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Room {
    Left,
    Full,
}

#[derive(Debug)]
pub(crate) struct Outlook {
    pub(crate) config: Config,
    pub(crate) support: Support,
    /// Why no resize can land anywhere on the node.
    pub(crate) outage: Option<Cause>,
    pub(crate) room: Room,
    /// When the reserve or an idle raise last made room.
    pub(crate) freed_at: Option<Moment>,
}

impl Outlook {
    pub(crate) fn lowering(&self) -> Lowering {
        match self.support {
            Support::Resizes(lowering) if self.config.mode == Mode::Enforce => lowering,
            _ => Lowering::Forbidden,
        }
    }
}
