//! Keeps checks alive through a pass that knows nothing of them.

use super::{Graph, Id, Op};

impl Graph {
    /// What `pass` makes of this graph, with each live check still made.
    ///
    /// `x.at(i) * 0` needs no element of `x`, but `i` must still be in range. The checks go through the pass as further
    /// results, and one that no other result needs any longer then guards the first that has an element.
    pub fn keeping_checks(&self, pass: impl FnOnce(&Graph) -> Graph) -> Graph {
        let checks = self.live_checks();
        if checks.is_empty() {
            return pass(self);
        }
        let mut extended = self.clone();
        extended.results.extend(checks);
        let mut graph = pass(&extended);
        let checks = graph.live_checks();
        graph.results.truncate(self.results.len());

        let uses = graph.use_counts();
        if let Some(guarded) = graph.results.iter().position(|&result| !graph[result].ty.is_empty()) {
            for check in checks.into_iter().filter(|check| uses[check.index()] == 0) {
                let node = graph[check].clone();
                let (Op::Check(fault), result) = (node.op, graph.results[guarded]) else { continue };
                graph.results[guarded] = graph.at(node.site).check(result, node.operands[1], (*fault).clone());
            }
        }
        graph.pruned()
    }

    fn live_checks(&self) -> Vec<Id> {
        let nodes = self.nodes().zip(self.use_counts());
        nodes.filter(|((_, node), uses)| *uses > 0 && matches!(node.op, Op::Check(_))).map(|((id, _), _)| id).collect()
    }
}
