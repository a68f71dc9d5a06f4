//! stdlib's `anchor`: a point in the graph.

use ragent_api::{Attribute, Provider, Resource, Result, Schema};

static SCHEMA: Schema = Schema {
    kind: "Anchor",
    doc: "A point in the order that passes on refreshes. From stdlib.",
    refreshes: true,
    attributes: &[Attribute::namevar("name", "Any name.")],
    ignores_files: true,
    ..Schema::DEFAULT
};

pub struct Anchors;

impl Provider for Anchors {
    type Spec = ();

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, _: &Resource) -> Result<()> {
        Ok(())
    }
}
