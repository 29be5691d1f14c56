//! The binary embeds `configurations/`, so an edit there must rebuild it.

fn main() {
    println!("cargo::rerun-if-changed=configurations");
}
