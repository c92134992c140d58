//! The prebuilt build script. Its one argument is a list of [`Call`]s, as JSON.

use cuda_tests::script::Call;

fn main() {
    let argument = std::env::args().nth(1).expect("a list of calls");
    serde_json::from_str::<Vec<Call>>(&argument).unwrap().iter().for_each(Call::make);
}
