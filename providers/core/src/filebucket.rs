//! The `filebucket` type: a named place for backups.

use std::path::PathBuf;

use ragent_api::{Attribute, Provider, Resource, Result, Schema, ensure};
use ragent_base::remote::BucketServer;

pub struct Filebuckets;

static SCHEMA: Schema = Schema {
    kind: "Filebucket",
    doc: "A store that files name in their `backup`. One called `puppet`, in `clientbucketdir`, always exists.",
    attributes: &[
        Attribute::namevar("name", "What files call it."),
        Attribute::parameter(
            "path",
            "The directory of a local bucket, or `false` for one on a server. Default: `clientbucketdir`.",
        ),
        Attribute::parameter("server", "With `path => false`, the server. Default: that of the run."),
        Attribute::parameter("port", "The server's port."),
    ],
    ignores_files: true,
    is_read_early: |_, _| true,
    ..Schema::DEFAULT
};

#[derive(Clone, PartialEq)]
pub enum Bucket {
    /// `None` is `clientbucketdir`.
    Local(Option<PathBuf>),
    Remote(BucketServer),
}

impl Provider for Filebuckets {
    type Spec = Bucket;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, Resource { params, .. }: &Resource) -> Result<Bucket> {
        let path = params.text("path")?;
        if path.as_deref() != Some("false") {
            ensure!(path.as_ref().is_none_or(|path| path.starts_with('/')), "Filebucket paths must be absolute");
            return Ok(Bucket::Local(path.map(PathBuf::from)));
        }
        let port = params
            .integer("port")?
            .map(|port| u16::try_from(port).map_err(|_| params.invalid("port", "a port number")));
        Ok(Bucket::Remote(BucketServer { server: params.text("server")?, port: port.transpose()? }))
    }
}
