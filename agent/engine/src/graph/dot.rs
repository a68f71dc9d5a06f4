//! `--graph`: the three Graphviz files that Puppet writes, with each edge's origin as its label.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::{Cycle, Focus, Graph, Origin};
use crate::model::Model;

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

impl Graph {
    /// Automatic edges are dashed, those that were dropped dotted, and those of a cycle red.
    pub fn write_dot_files(&self, model: &Model, cycles: &[Cycle], focus: &Focus, directory: &Path) -> Result<()> {
        let drawn = self.focus_on(model, focus, cycles)?;
        let cyclic: HashSet<_> = cycles.iter().flat_map(|cycle| &cycle.edges).collect();
        std::fs::create_dir_all(directory).with_context(|| format!("Could not create {}", directory.display()))?;
        for name in ["resources", "relationships", "expanded_relationships"] {
            let expanded = name == "expanded_relationships";
            let node_name = |node| {
                quoted(&if expanded {
                    self.label(model, node)
                } else {
                    model.index[self.dag[node].position].to_string()
                })
            };
            let mut text = format!("digraph {name} {{\n");
            let is_repeat = |node: NodeIndex| !expanded && self.dag[node].is_end && drawn[self.dag[node].position];
            for node in self.dag.node_indices().filter(|node| drawn[node.index()] && !is_repeat(*node)) {
                writeln!(text, "    {};", node_name(node))?;
            }
            let held =
                self.dag.edge_references().map(|edge| (edge.source(), edge.target(), *edge.weight(), Some(edge.id())));
            let dropped = self.dropped.iter().map(|&(from, to, edge)| (from, to, edge, None));
            for (from, to, edge, id) in held.chain(dropped) {
                let is_order = matches!(edge.origin, Origin::Declared(_) | Origin::Automatic(_));
                let leads_inward = !is_order && !self.dag[to].is_end;
                let belongs = expanded || (if name == "resources" { leads_inward } else { is_order });
                if !(belongs && drawn[from.index()] && drawn[to.index()]) {
                    continue;
                }
                let (remark, style) = match id {
                    None => (" (dropped)", ", style=dotted, constraint=false"),
                    Some(id) if cyclic.contains(&id) => ("", ", color=red"),
                    Some(_) if matches!(edge.origin, Origin::Automatic(_)) => ("", ", style=dashed"),
                    Some(_) => ("", ""),
                };
                let label = quoted(&(edge.origin.name() + remark));
                writeln!(text, "    {} -> {} [label={label}{style}];", node_name(from), node_name(to))?;
            }
            text.push_str("}\n");
            ragent_base::atomic::write(&directory.join(format!("{name}.dot")), text.as_bytes(), 0o640)?;
        }
        Ok(())
    }
}
