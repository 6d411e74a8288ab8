//! Nodes that are announced by address, under a certificate that has only the name in the URL.

use crate::{
    authority::{Authority, Issued},
    support::*,
};

/// Settings for a server that also speaks TLS on `port`.
fn tls(port: u16, authority: &Authority, issued: &Issued) -> String {
    format!(
        "tls-port {port}\ntls-cert-file {}\ntls-key-file {}\ntls-ca-cert-file {}\ntls-auth-clients no\n",
        issued.certificate,
        issued.key,
        authority.file()
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_that_announces_addresses_is_checked_for_the_urls_name() {
    let authority = Authority::new("provider");
    let issued = authority.issue("cache", &["localhost"]);
    let ports = [free_port(), free_port()];
    let nodes = ports.map(|port| {
        let cluster = "cluster-enabled yes\ntls-cluster yes\ncluster-announce-ip 127.0.0.1";
        Redis::start(&(tls(port, &authority, &issued) + cluster))
    });
    // The frame log is then on the first node, and the sorted set on the second, which the URL does not name.
    nodes[0].run("CLUSTER ADDSLOTSRANGE 0 12000");
    nodes[1].run("CLUSTER ADDSLOTSRANGE 12001 16383");
    nodes[0].run(&format!("CLUSTER MEET 127.0.0.1 {}", ports[1]));
    for node in &nodes {
        eventually("the Cluster is whole", async || {
            node.ask::<String>("CLUSTER INFO").contains("state:ok")
        })
        .await;
    }
    let url = format!("rediss://localhost:{}?ca={}", ports[0], authority.file());
    let service = Service::whole(&url, "");
    service
        .spectator("g1/m03/current")
        .await
        .shows(&nodes[1].crown("a"))
        .await;

    let impostor = authority.issue("impostor", &["other.example"]);
    nodes[1].run(&format!(
        "CONFIG SET tls-cert-file {} tls-key-file {}",
        impostor.certificate, impostor.key
    ));
    nodes[1].run("CLIENT KILL TYPE normal");
    let error = startup_error(&format!("--redis {url} --zset g1/m03={KEY}"));
    assert!(error.contains("not valid for name"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_master_that_sentinels_announce_by_address_is_checked_for_the_urls_name() {
    let authority = Authority::new("provider");
    let issued = authority.issue("cache", &["localhost"]);
    let (master_port, sentinel_port) = (free_port(), free_port());
    let master = Redis::start(&tls(master_port, &authority, &issued));
    let monitor = format!("tls-replication yes\nsentinel monitor main 127.0.0.1 {master_port} 1");
    let _sentinel = Redis::sentinel(&(tls(sentinel_port, &authority, &issued) + &monitor));
    let url = format!(
        "rediss+sentinel://localhost:{sentinel_port}/main?ca={}",
        authority.file()
    );
    Service::whole(&url, "")
        .spectator("g1/m03/current")
        .await
        .shows(&master.crown("a"))
        .await;

    let by_address = format!("rediss://127.0.0.1:{master_port}?ca={}", authority.file());
    assert!(
        startup_error(&format!("--roles gateway --redis {by_address}"))
            .contains("write a name that it has")
    );
    let impostor = authority.issue("impostor", &["other.example"]);
    master.run(&format!(
        "CONFIG SET tls-cert-file {} tls-key-file {}",
        impostor.certificate, impostor.key
    ));
    assert!(
        startup_error(&format!("--roles gateway --redis {url}")).contains("not valid for name")
    );
}

#[test]
fn an_unknown_parameter_is_named_without_its_value() {
    let error = startup_error(&format!(
        "--roles gateway --redis redis://127.0.0.1:{}?token=hunter2",
        free_port()
    ));
    assert!(
        error.contains("\"token\" is not supported") && !error.contains("hunter2"),
        "{error}"
    );
}
