//! What the checks need to know of a node.

use k8s_openapi::api::core::v1::{Node, NodeSystemInfo};
use kube::ResourceExt;
use memlift_convert::node_view;
use memlift_policy::NodeView;

pub struct LinuxNode {
    pub name: String,
    pub info: NodeSystemInfo,
    pub view: NodeView,
}

impl LinuxNode {
    /// `None` for another system, and for a node that its kubelet has not described yet.
    pub fn of(node: Node) -> Option<Self> {
        Some(Self {
            name: node.name_any(),
            view: node_view(&node)?,
            info: node
                .status?
                .node_info
                .filter(|info| info.operating_system == "linux")?,
        })
    }
}
