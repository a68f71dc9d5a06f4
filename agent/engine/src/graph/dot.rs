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

#[derive(Clone, Copy, PartialEq)]
enum View {
    /// What holds what.
    Resources,
    Relationships,
    /// Every edge, with the start and the end of each container.
    Expanded,
}

const VIEWS: [(&str, View); 3] = [
    ("resources", View::Resources),
    ("relationships", View::Relationships),
    ("expanded_relationships", View::Expanded),
];

impl Graph {
    pub fn write_dot_files(&self, model: &Model, cycles: &[Cycle], focus: &Focus, directory: &Path) -> Result<()> {
        let drawn = self.focus_on(model, focus, cycles)?;
        std::fs::create_dir_all(directory).with_context(|| format!("Could not create {}", directory.display()))?;
        for (name, view) in VIEWS {
            let text = format!("digraph {name} {{\n{}}}\n", self.draw(model, cycles, view, &drawn)?);
            ragent_base::atomic::write(&directory.join(format!("{name}.dot")), text.as_bytes(), 0o640)?;
        }
        Ok(())
    }

    /// Automatic edges are dashed, those that were dropped dotted, and those of a cycle red.
    fn draw(&self, model: &Model, cycles: &[Cycle], view: View, drawn: &[bool]) -> Result<String> {
        let cyclic: HashSet<_> = cycles.iter().flat_map(|cycle| &cycle.edges).collect();
        let name_of = |node: NodeIndex| match view {
            View::Expanded => quoted(&self.label(model, node)),
            _ => quoted(&model.index[self.dag[node].position].to_string()),
        };
        let mut text = String::new();
        for node in self.dag.node_indices() {
            let is_repeat = view != View::Expanded && self.dag[node].is_end && drawn[self.dag[node].position];
            if drawn[node.index()] && !is_repeat {
                writeln!(text, "    {};", name_of(node))?;
            }
        }
        let held =
            self.dag.edge_references().map(|edge| (edge.source(), edge.target(), *edge.weight(), Some(edge.id())));
        let dropped = self.dropped.iter().map(|&(from, to, edge)| (from, to, edge, None));
        for (from, to, edge, id) in held.chain(dropped) {
            let belongs = match view {
                View::Resources => !edge.origin.is_relationship() && !self.dag[to].is_end,
                View::Relationships => edge.origin.is_relationship(),
                View::Expanded => true,
            };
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
            writeln!(text, "    {} -> {} [label={label}{style}];", name_of(from), name_of(to))?;
        }
        Ok(text)
    }
}
