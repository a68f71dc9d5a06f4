//! `ini_setting`: one setting, or one section, of an INI file.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ragent_api::{
    Attribute, Capabilities, CatalogIndex, Change, Claims, Footprint, Inventory, Params, Plan, Provider, Reader,
    Refresh, Relation, Relations, Resource, Schema, Sharing, Value, Writer,
};

use super::place::Place;
use crate::file::{self, feasible};
use crate::property::Ensure;
use crate::shared::{Patch, SharedFile};

const SCHEMA: Schema = Schema {
    kind: "Ini_setting",
    doc: "One setting in an INI file, which is created if need be. Requires the file's managed directory automatically.",
    providers: &["ruby"],
    refreshes: true,
    attributes: &[
        Attribute::namevar("name", "Any name."),
        Attribute::property("ensure", "`present` (the default) or `absent`."),
        Attribute::parameter("path", "The file."),
        Attribute::parameter("section", "The section; by default the lines above the first one."),
        Attribute::parameter("setting", "The setting's name. Without one, the resource is the empty section."),
        Attribute::property("value", "The value."),
        Attribute::parameter("key_val_separator", "What stands between name and value; ` = ` by default."),
        Attribute::parameter("section_prefix", "What starts a heading; `[` by default."),
        Attribute::parameter("section_suffix", "What ends a heading; `]` by default."),
        Attribute::parameter("indent_char", "What a new setting is indented with; a space by default."),
        Attribute::parameter("indent_width", "How far a new setting is indented; by default as its neighbours."),
        Attribute::parameter("force_new_section_creation", "`false` does nothing if the section is missing."),
        Attribute::parameter("refreshonly", "Act only when notified."),
        Attribute::parameter("show_diff", "`false` or `md5` keeps the values out of logs and reports."),
    ],
    ..Schema::DEFAULT
};

pub struct IniSetting;

pub struct Spec {
    place: Place,
    creates_section: bool,
    refresh_only: bool,
}

fn converge(spec: &Spec, file: &SharedFile, host: &Reader) -> Plan<Result<Patch>> {
    let place = &spec.place;
    let section = spec.place.section(file);
    let (change, edits) = match (place.ensure, &place.setting) {
        (Ensure::Absent, setting) => {
            let edits = setting.as_ref().map_or_else(|| section.remove_if_empty(), |key| section.remove(key));
            ((!edits.is_empty()).then(Change::removed), Ok(edits))
        }
        (Ensure::Present, None) => ((!section.exists()).then(Change::created), section.create()),
        (Ensure::Present, Some(key)) => {
            let change = match section.value(key) {
                Some(current) => place.change(current, host),
                None => (section.exists() || spec.creates_section).then(Change::created),
            };
            (change, section.set(key, place.value.as_deref().unwrap_or_default()))
        }
    };
    Plan::of(Vec::from_iter(change), edits.map(|edits| Place::patch(file, edits, host)))
}

impl Provider for IniSetting {
    type Spec = Spec;
    type State = SharedFile;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().relations().footprint().refresh().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let params = &resource.params;
        let place = Place::parse(&resource.params)?;
        ensure!(place.setting.is_some() || place.value.is_none(), "Parameter value needs a setting");
        Ok(Spec {
            place,
            creates_section: params.flag("force_new_section_creation")?.unwrap_or(true),
            refresh_only: params.flag("refreshonly")?.unwrap_or(false),
        })
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<SharedFile> {
        file::open(&specs[0].place.path, host)
    }

    fn plan(&self, spec: &Spec, file: &SharedFile, host: &Reader) -> Result<Plan<Self::Step>> {
        Ok(if spec.refresh_only { Plan::InSync } else { converge(spec, file, host) })
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }
}

impl Claims for IniSetting {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        Ok(file::claims(host, |_| file::absolute(&resource.params, "path").map(Vec::from_iter)))
    }

    fn writes_secret(&self, resource: &Resource) -> bool {
        Place::writes_secret(&resource.params)
    }
}

impl Relations for IniSetting {
    fn relations(&self, spec: &Spec, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let directory = spec.place.path.parent().and_then(|directory| catalog.find("File", directory.to_str()?));
        Vec::from_iter(directory.map(Relation::require))
    }
}

impl Footprint for IniSetting {
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        if spec.refresh_only { Sharing::Unknown } else { file::sharing(&spec.place.path, host) }
    }
}

impl Refresh for IniSetting {
    fn refresh(&self, spec: &Spec, file: &SharedFile, _: &[Change], host: &Reader) -> Result<Option<Self::Step>> {
        Ok(match converge(spec, file, host) {
            Plan::Change(_, step) if spec.refresh_only => Some(step),
            _ => None,
        })
    }
}

impl Inventory for IniSetting {
    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let place = Place::parse(&resource.params)?;
        let file = file::open(&place.path, host)?;
        let section = place.section(&file);
        Ok(place.describe(place.setting.as_ref().map_or(section.exists().then_some(""), |key| section.value(key))))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        spec.place.desired()
    }
}
