//! The API server's version, and whether it serves `pods/resize`.

use memlift_convert::parse_version;
use memlift_policy::Version;

use super::findings::{Check, Findings, Verdict};
use crate::api::Server;
use crate::failure::Failure;

/// Anyone who is logged in may read the version, so a failure there ends the command.
pub async fn check(server: &Server, findings: &mut Findings) -> Result<(), Failure> {
    let client = &server.client;
    let info = server
        .call("read the server's version", || client.apiserver_version())
        .await?;
    findings.add(
        Check::Version,
        of_version("the API server", &info.git_version),
    );
    let resources = server.call("list the API's resources", || {
        client.list_core_api_resources("v1")
    });
    let verdict = match resources.await {
        Ok(list)
            if list
                .resources
                .iter()
                .any(|resource| resource.name == "pods/resize") =>
        {
            Verdict::ok("the API server serves pods/resize")
        }
        Ok(_) => Verdict::problem(
            "the API server does not serve pods/resize, so memlift can change nothing",
            "Use Kubernetes 1.33 or later, with the feature gate InPlacePodVerticalScaling on.",
        ),
        Err(failure) => Verdict::failed(&failure),
    };
    findings.add(Check::Resize, verdict);
    Ok(())
}

pub fn of_version(component: &str, release: &str) -> Verdict {
    let runs = format!("{component} is {release}");
    match parse_version(release) {
        None => Verdict::unknown(
            &format!("{runs}, which is no Kubernetes version"),
            "Make sure that it is 1.33 or later.",
        ),
        Some(version) if version < Version::FIRST_WITH_RESIZE => Verdict::problem(
            format!("{runs}, too old to resize a pod in place"),
            "Upgrade to 1.33 or later; from 1.34, memory can also go back.",
        ),
        Some(version) if version < Version::FIRST_WITH_LOWERING => Verdict::warning(
            format!("{runs}, which cannot lower a limit, so a raise lasts as long as its pod"),
            "Upgrade to 1.34 or later to get memory back.",
        ),
        Some(_) => Verdict::ok(runs),
    }
}
