//! Reads a JSON list of Ruby sources, and prints the list of their normal forms, with null for those that have none.

use std::io::{read_to_string, stdin};

use ragent_base::ruby::normal_form;

fn main() -> anyhow::Result<()> {
    let sources: Vec<String> = serde_json::from_str(&read_to_string(stdin())?)?;
    let forms: Vec<_> = sources.iter().map(|source| normal_form(source.as_bytes())).collect();
    println!("{}", serde_json::to_string(&forms)?);
    Ok(())
}
