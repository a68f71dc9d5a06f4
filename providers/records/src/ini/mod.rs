//! `ini_setting` and `ini_subsetting`, from the inifile module.

mod index;
mod place;
mod setting;
mod subsetting;
mod syntax;

pub use setting::IniSetting;
pub use subsetting::IniSubsetting;
