//! What an operator learns when a region of a merged board is lost.

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_region_is_named_in_a_metric_until_it_is_back() {
    let mut region = Site::start(Stores::embedded(), "").await;
    region.send(result(1, "a", 1)).await;
    let merge = format!(
        "merge = [{{ name = 'eu', url = 'http://{}/watch/g1/m03' }}]",
        region.gateway().address
    );
    let global = Site::start(Stores::embedded(), &merge).await;
    let is_stale = async || {
        global
            .metric(r#"region_stale{board="g1/m03",region="eu"}"#)
            .await
            == 1.0
    };
    global.spectator("current").await.shows(&board("a1")).await;
    eventually("it is not reported while it is there", async || {
        !is_stale().await
    })
    .await;
    region.services[0].process.kill();
    eventually("it is reported", is_stale).await;
    region.restart(0);
    eventually("it is back", async || !is_stale().await).await;
}
