//! Passwords, the least ACL that the manual gives, and TLS.

use std::{path::Path, process::Command};

use crate::{cluster::Cluster, support::*};

/// A publisher and a gateway with only the documented rights serve the board and every kind of read.
async fn assert_least_rights_suffice(nodes: &[Redis], truth: &[(String, f64)]) {
    let url = &nodes[0].url();
    let source = format!("--source-redis {}", as_user("grandstand-reader", url));
    let board =
        format!("[[board]]\nid = 'g1/m03'\nzset = '{KEY}'\nnames = 'lb:names'\nties = 'shared'");
    let publisher = Service::start(
        &format!(
            "--roles publisher --redis {} {source}",
            as_user("grandstand-publisher", url)
        ),
        &board,
    );
    let replicas = source.replace("--source", "--replica");
    let gateway = Service::start(
        &format!(
            "--roles gateway --redis {} {source} {replicas}",
            as_user("grandstand-gateway", url)
        ),
        "",
    );
    gateway.spectator("g1/m03/current").await.shows(truth).await;
    assert_eq!(gateway.ask_the_ranking().await, 404);
    let rank = format!("{SEASON}/players/{}/rank", truth[1].0);
    eventually("a rank is read", async || {
        gateway.get(&rank).await.json()["rank"] == 2
    })
    .await;
    assert_eq!(
        gateway
            .get(&format!("{SEASON}/players?ids={}", truth[1].0))
            .await
            .json()["entries"][0]["rank"],
        2
    );
    // The reports to the console and the reading of the shed level run on timers of their own.
    let reporters = |node: &Redis| {
        node.try_ask::<u32>("HLEN grandstand:{log}:fleet")
            .unwrap_or(0)
    };
    eventually("both processes have reported", async || {
        nodes.iter().any(|node| reporters(node) == 2)
    })
    .await;
    let gets = || {
        nodes
            .iter()
            .map(|node| node.info("cmdstat_get"))
            .collect::<Vec<_>>()
    };
    let gets_before = gets();
    eventually("the shed level is read again", async || {
        gets() != gets_before
    })
    .await;
    assert!(
        ![publisher.log(), gateway.log()]
            .concat()
            .contains("hunter2")
    );
}

fn denials(redis: &Redis) -> Vec<redis::Value> {
    redis.ask("ACL LOG")
}

#[tokio::test(flavor = "multi_thread")]
async fn the_documented_acl_is_enough_on_a_standalone_server() {
    let redis = Redis::start("");
    documented_acl().iter().for_each(|line| redis.run(line));
    redis.crown("a");
    assert_least_rights_suffice(std::slice::from_ref(&redis), &redis.crown("b")).await;
    assert_eq!(denials(&redis), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_documented_acl_is_enough_on_a_cluster_whose_replicas_take_the_reads() {
    let cluster = Cluster::start("").await;
    cluster
        .0
        .iter()
        .for_each(|node| documented_acl().iter().for_each(|line| node.run(line)));
    cluster.crown("a").await;
    assert_least_rights_suffice(&cluster.0, &cluster.crown("b").await).await;
    assert_eq!(cluster.0.iter().flat_map(denials).collect::<Vec<_>>(), []);
    let has_ranked = |nodes: &[Redis]| {
        nodes
            .iter()
            .any(|node| !node.info("cmdstat_zrevrank").is_empty())
    };
    assert_eq!(
        (has_ranked(&cluster.0[..3]), has_ranked(&cluster.0[3..])),
        (false, true)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_at_start_names_the_setting_and_the_fix_but_no_password() {
    let redis = Redis::start("");
    documented_acl().iter().for_each(|line| redis.run(line));
    redis.run("CONFIG SET requirepass p@ss/hunter2");
    let (url, good) = (redis.url(), redis.url().replace("://", "://:p@ss/hunter2@"));
    for (flags, expected) in [
        (format!("--redis {url}"), "it needs a password"),
        (
            format!("--redis {}", as_user("", &url)),
            "redis: cannot use Redis at 127.0.0.1",
        ),
        (
            format!("--redis {}", as_user("nobody", &url)),
            "the user or password was refused",
        ),
        (
            format!("--redis {good} --source-redis {url}"),
            "source_redis: cannot use",
        ),
        (
            format!("--redis {}", as_user("grandstand-reader", &url)),
            "docs/redis.md lists the permissions",
        ),
        (
            format!(
                "--redis {} --source-redis {good}",
                as_user("grandstand-gateway", &url)
            ),
            "docs/redis.md lists the permissions",
        ),
        (format!("--redis {good}/99"), "DB index is out of range"),
    ] {
        let message = startup_error(&format!("{flags} --zset g1/m03={KEY}"));
        assert!(
            message.contains(expected) && !message.contains("hunter2"),
            "{message}"
        );
    }
    Service::whole(&format!("{good}/2"), "")
        .spectator("g1/m03/current")
        .await
        .shows(&[])
        .await;
}

/// Makes an authority, and one certificate for 127.0.0.1 that serves as both server's and client's.
fn make_certificates(folder: &Path) {
    let new_key = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
    let leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for rest in [
        "-subj /CN=ca -keyout ca.key -out ca.pem".to_owned(),
        format!("-subj /CN=leaf -keyout leaf.key -out leaf.pem {leaf}"),
    ] {
        let output = Command::new("openssl")
            .args(format!("{new_key} {rest}").split(' '))
            .current_dir(folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_with_a_private_authority_and_a_client_certificate_on_each_kind_of_redis() {
    let folder = tempfile::tempdir().unwrap();
    make_certificates(folder.path());
    let at = folder.path().display();
    let tls = |port| {
        format!(
            "tls-port {port}\ntls-cert-file {at}/leaf.pem\ntls-key-file {at}/leaf.key\ntls-ca-cert-file {at}/ca.pem\n"
        )
    };
    let files = format!("ca={at}/ca.pem&cert={at}/leaf.pem&key={at}/leaf.key");
    let [single_port, sentinel_port, cluster_port] = [(); 3].map(|()| free_port());

    let single = Redis::start(&tls(single_port));
    let monitor = format!(
        "tls-replication yes\nrequirepass hunter2\nsentinel monitor main 127.0.0.1 {single_port} 1"
    );
    let _sentinel = Redis::sentinel(&(tls(sentinel_port) + &monitor));
    let cluster = Redis::start(
        &(tls(cluster_port)
            + "cluster-enabled yes\ntls-cluster yes\ncluster-announce-ip 127.0.0.1"),
    );
    cluster.run("CLUSTER ADDSLOTSRANGE 0 16383");
    eventually("the Cluster serves", async || {
        cluster.try_crown("a").is_ok()
    })
    .await;

    let through_sentinel = format!("rediss+sentinel://127.0.0.1:{sentinel_port}/main?{files}");
    for (redis, url) in [
        (&single, format!("rediss://127.0.0.1:{single_port}?{files}")),
        (
            &single,
            format!("{through_sentinel}&sentinel_password=hunter2"),
        ),
        (
            &cluster,
            format!("rediss://127.0.0.1:{cluster_port}?{files}"),
        ),
    ] {
        Service::whole(&url, "")
            .spectator("g1/m03/current")
            .await
            .shows(&redis.crown("b"))
            .await;
    }
    for (url, expected) in [
        (format!("rediss://127.0.0.1:{single_port}"), "add ?ca=FILE"),
        (
            format!("rediss://127.0.0.1:{single_port}?ca={at}/missing.pem"),
            "cannot read the file that ca= names",
        ),
        (format!("redis://127.0.0.1:{single_port}"), "rediss://"),
        (through_sentinel, "add ?sentinel_password="),
    ] {
        let message = startup_error(&format!("--roles gateway --redis {url}"));
        assert!(message.contains(expected), "{message}");
    }
}
