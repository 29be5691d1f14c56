use reqwest::Method;

use super::{BUILD, answer, http};
use crate::rig::{Process, Rig};
use crate::support::assert_has;

const LANES: &str = "lanes: [{name: main}, {name: personal, supersede: true}]";
const TOKENS: &str = "tokens:
- {name: ci, role: submit, token: secret-of-the-ci-job}
- {name: ada, role: submit, lanes: [personal], token: secret-of-ada-example}
- {name: wall, role: read, token: secret-of-the-wall}
- {name: eager, role: submit, rate: 1, token: secret-of-the-eager}
- {name: keeper, role: admin, lanes: personal, token: secret-of-the-keeper}
- {name: ops, role: admin, sha256: 31dee0de7ca4c9195167a3a5054ba745635a0100fe7aa052e756163e6df7baa6}
";
const CI: &str = "secret-of-the-ci-job";
const ADA: &str = "secret-of-ada-example";
const WALL: &str = "secret-of-the-wall";
const KEEPER: &str = "secret-of-the-keeper";
pub(super) const OPS: &str = "secret-of-the-ops-team";

pub(super) fn guarded(rig: &Rig, arguments: &[&str]) -> Process {
    rig.write("tokens.yml", TOKENS);
    rig.write("b.yml", BUILD);
    rig.dispatcher(LANES, &[&["--tokens", "tokens.yml"], arguments].concat())
}

#[tokio::test]
async fn each_role_reaches_only_its_own_routes() {
    let rig = Rig::new();
    let dispatcher = guarded(&rig, &[]);
    let (http, url) = (http(), dispatcher.url());
    let theirs = rig.submit(&["b.yml", "--token", OPS]);
    let (_, description) = answer(http.get(format!("{url}/api/v1/openapi.json"))).await;

    let mut reached = [const { Vec::new() }; 3];
    for (path, item) in description["paths"].as_object().unwrap() {
        let url = format!("{url}{}", path.replace("{id}", &theirs));
        for method in item.as_object().unwrap().keys() {
            let method: Method = method.to_uppercase().parse().unwrap();
            for (token, reached) in ["wrong", CI, WALL].iter().zip(&mut reached) {
                let request = http.request(method.clone(), &url).bearer_auth(token);
                if !matches!(answer(request).await.0, 401 | 403) {
                    reached.push(format!("{method} {path}"));
                }
            }
        }
    }

    let [stranger, submitter, reader] = reached;
    assert_eq!(stranger, ["GET /healthz"]);
    assert_eq!(
        submitter,
        [
            "POST /api/v1/bisections",
            "POST /api/v1/builds",
            "POST /api/v1/uploads",
            "GET /healthz"
        ]
    );
    assert!(reader.len() > 8 && reader.iter().all(|route| route.starts_with("GET")));
    assert!(!dispatcher.log().contains("secret-of"));
}

#[test]
fn a_submit_token_sees_its_own_build_to_the_end() {
    let rig = Rig::new();
    let _dispatcher = guarded(&rig, &["--workers=1"]);
    let build = rig.json(0, &["submit", "b.yml", "--wait", "--token", CI]);
    let id = build["id"].as_str().unwrap();

    rig.expect(0, &["logs", id, "--token", CI]);
    assert_has(&rig.expect(2, &["logs", id, "--token", ADA]), "role read");
    assert_has(&rig.expect(2, &["logs", id]), "PERFLANE_TOKEN");
}

#[test]
fn a_submit_token_steers_only_its_own_bisections_in_its_own_lanes() {
    let rig = Rig::new();
    let _dispatcher = guarded(&rig, &[]);
    rig.write("list", "a\nb\n");
    let bisect = [
        "bisect",
        "b.yml",
        "--metric=m",
        "--revisions=list",
        "--no-wait",
    ];
    let refusal = rig.expect(2, &[&bisect[..], &["--token", ADA]].concat());
    assert_has(&refusal, "may not use lane `main`");
    let started = rig.json(0, &[&bisect[..], &["--token", CI]].concat());
    let id = started["id"].as_str().unwrap();

    rig.expect(2, &["status", id, "--token", ADA]);
    rig.expect(0, &["status", id, "--token", WALL]);
    for token in [ADA, WALL, KEEPER] {
        rig.expect(2, &["cancel", id, "--token", token]);
    }
    assert_eq!(
        rig.json(0, &["cancel", id, "--token", CI])["status"],
        "cancelled"
    );
}

#[test]
fn a_token_with_lanes_stays_in_them() {
    let rig = Rig::new();
    let _dispatcher = guarded(&rig, &[]);
    let refusal = rig.expect(2, &["submit", "b.yml", "--token", ADA]);
    assert_has(&refusal, "may not use lane `main`, only personal");

    let personal = rig.submit(&["b.yml", "--lane=personal", "--token", ADA]);
    let main = rig.submit(&["b.yml", "--token", CI]);
    rig.expect(2, &["cancel", &main, "--token", KEEPER]);
    rig.expect(2, &["lanes", "apply", "lanes.yml", "--token", KEEPER]);
    rig.expect(0, &["cancel", &personal, "--token", KEEPER]);
}

#[tokio::test]
async fn a_browser_logs_in_by_basic_and_other_pages_cannot_use_that() {
    let rig = Rig::new();
    let dispatcher = guarded(&rig, &[]);
    let (http, url) = (http(), dispatcher.url());
    let builds = format!("{url}/api/v1/builds");
    let challenge = http.get(&builds).send().await.unwrap();
    assert_has(
        challenge.headers()["www-authenticate"].to_str().unwrap(),
        "Basic",
    );

    for (origin, status) in [
        (url.as_str(), 201),
        ("https://example.com", 403),
        ("null", 403),
    ] {
        let request = http.post(&builds).basic_auth("anyone", Some(OPS));
        let request = request.header("Origin", origin).body(BUILD);
        assert_eq!(answer(request).await.0, status);
    }
}

#[tokio::test]
async fn tokens_share_neither_idempotency_keys_nor_their_rate() {
    let rig = Rig::new();
    let dispatcher = guarded(&rig, &[]);
    let (http, builds) = (http(), format!("{}/api/v1/builds", dispatcher.url()));
    let submit = |token| {
        let request = http.post(&builds).bearer_auth(token).body(BUILD);
        request.header("Idempotency-Key", "same")
    };

    assert_eq!(answer(submit("secret-of-the-eager")).await.0, 201);
    let refusal = submit("secret-of-the-eager").send().await.unwrap();
    assert_eq!(refusal.status(), 429);
    assert!(refusal.headers().contains_key("retry-after"));
    assert_eq!(answer(submit(CI)).await.0, 201);
}

#[test]
fn a_fault_in_the_tokens_file_names_its_line_and_no_token() {
    let rig = Rig::new();
    for (entry, cause) in [
        (
            "{name: a, role: read, token secret-of-the-wall}",
            "unknown key",
        ),
        (
            "{name: a, role: secret-of-the-wall, token: x}",
            "`role` must",
        ),
        ("{name: a, role: read, token: secret-of}", "at least 16"),
        (
            "{name: a, role: read, token: *secret-of-the-wall}",
            "not valid YAML",
        ),
        ("secret-of-the-wall", "needs a `name`"),
    ] {
        rig.write("tokens.yml", format!("tokens:\n- {entry}\n"));
        let said = rig.expect(
            2,
            &["dispatcher", "--listen=127.0.0.1:0", "--tokens=tokens.yml"],
        );
        assert_has(&said, "tokens.yml:2: ");
        assert_has(&said, cause);
        assert!(!said.contains("secret-of"), "{said}");
    }
}
