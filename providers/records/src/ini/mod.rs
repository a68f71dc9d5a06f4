//! `ini_setting` and `ini_subsetting`, from the inifile module.

mod dialect;
mod index;
mod options;
mod section;
mod setting;
mod subsetting;

pub use setting::IniSetting;
pub use subsetting::IniSubsetting;
