use crate::{Process, demo, grandstand};

fn failure(arguments: &[&str]) -> String {
    let output = grandstand(arguments).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn watch_follows_the_link_that_the_demo_prints() {
    let (_demo, address) = demo("127.0.0.1:0", "20ms");
    let mut watch = Process::start(&["watch", &format!("http://{address}/watch/demo/finals?limit=5")]);
    watch.line_with("World Final  [live]");
    assert!(watch.line_with("  5  ").contains(','));
    watch.line_with("▲");
}

#[test]
fn watch_ends_quietly_when_its_reader_has_seen_enough() {
    let (_demo, address) = demo("127.0.0.1:0", "20ms");
    let url = format!("http://{address}/v2/boards/demo/finals/all");
    let mut watch = grandstand(&["watch", &url]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    drop(watch.stdout.take());
    assert!(watch.wait().unwrap().success());
}

#[test]
fn mistakes_are_named() {
    let (_demo, address) = demo("127.0.0.1:0", "1s");
    for (arguments, cause) in [
        (&["watch", &format!("ws://{address}/v2/boards/demo/nope/all")][..], "there is no board demo/nope"),
        (&["watch", &format!("http://{address}/")], "expected a board's page"),
        (&["demo", "--listen", &address], "set another with --listen"),
        (&["demo", "--tick", "5ms"], "from 20ms to 60s"),
    ] {
        let message = failure(arguments);
        assert!(message.contains(cause), "{message}");
    }
}
