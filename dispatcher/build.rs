//! Takes plotly.js out of the crate that carries it, so that the pages need no network.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    // `include_dir!` does not notice a new file by itself.
    println!("cargo::rerun-if-changed=pages");
    // The crate offers script elements, of which the first holds the library.
    let elements = plotly::Plot::offline_js_sources();
    let library = (elements.split_once('>'))
        .and_then(|(_, rest)| rest.split_once("</script>"))
        .map(|(library, _)| library)
        .filter(|library| library.starts_with("/**\n* plotly.js"))
        .ok_or("the first script of the plotly crate is not plotly.js")?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("plotly.js"), library)?;
    Ok(())
}
