//! kube-rs's entry, as lean as it can be made: metadata only, one thread, 32 objects at a time, and no
//! cache, retries or log. It takes NAMESPACE KEY URL, and the kubeconfig from KUBECONFIG.
use futures::{StreamExt, future::ready};
use http_body_util::Empty;
use hyper_util::{client::legacy::Client as Http, rt::TokioExecutor};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, PartialObjectMeta, Patch, PatchParams};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use serde_json::json;

type Object = PartialObjectMeta<ConfigMap>;

fn needs_work(object: &Object, key: &str) -> bool {
    let is_held = object.finalizers().iter().any(|other| other == key);
    match object.metadata.deletion_timestamp {
        Some(_) => is_held,
        None => !is_held && object.labels().get("managed").is_some_and(|it| it == "yes"),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, namespace, key, url] = args.as_slice() else {
        return Err("usage: kube-rs-peer NAMESPACE KEY URL".into());
    };
    let file = Kubeconfig::read_from(std::env::var("KUBECONFIG")?)?;
    let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    let api = &Api::<Object>::namespaced(Client::try_from(config)?, namespace);
    let http = &Http::builder(TokioExecutor::new()).build_http::<Empty<&'static [u8]>>();

    watcher(api.clone(), watcher::Config::default())
        .applied_objects()
        .filter_map(|object| ready(object.ok().filter(|it| needs_work(it, key))))
        .for_each_concurrent(32, |mut object| async move {
            let name = object.name_any();
            if object.metadata.deletion_timestamp.is_none() {
                object.finalizers_mut().push(key.clone());
            } else {
                let request = http::Request::delete(format!("{url}/{name}")).body(Empty::new());
                match http.request(request.expect("a URL")).await {
                    Ok(reply) if reply.status().is_success() => {}
                    _ => return,
                }
                object.finalizers_mut().retain(|other| other != key);
            }
            let meta = &object.metadata;
            let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": meta.finalizers}});
            let _ = api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await;
        })
        .await;
    Ok(())
}
