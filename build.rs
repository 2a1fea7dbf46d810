//! Generates the protobuf messages, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "formats")]
    prost_build::Config::new().btree_map(["."]).compile_fds(protox::compile(["onset/v1/onset.proto"], ["proto"])?)?;
    Ok(())
}
