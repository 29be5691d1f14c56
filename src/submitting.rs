//! What `run`, `submit` and `bisect` share: turning a build file and flags into a build.

use std::path::{Path, PathBuf};

use perflane_dispatcher::intake::{self, Gathered, Listing, Overrides, PairedWith, Submission};
use perflane_dispatcher::views::BuildView;
use perflane_dsi::library::Library;
use perflane_fleet::artifacts::Digest;
use perflane_fleet::build_file::BuildFile;
use perflane_fleet::bundle;
use perflane_fleet::records::Kind;
use perflane_formats::metric::Share;
use perflane_formats::{did_you_mean, text};
use reqwest::Method;

use crate::checkout;
use crate::client::Client;
use crate::console::note;
use crate::failure::Failure;
use crate::settings::given;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "The build")]
pub(crate) struct BuildOptions {
    /// Run only the tasks whose name, or variant/name, matches
    #[arg(long = "task", value_name = "GLOB")]
    pub(crate) tasks: Vec<String>,
    /// Set a value in `runtime`
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub(crate) set: Vec<(String, String)>,
    /// Upload a local build, an archive or a directory, and test it
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Run every test N times
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// Take a CPU profile of every test; unless --kind says otherwise, the build joins no trend
    #[arg(long)]
    pub(crate) profile: bool,
    /// The lane, in place of the build file's or the routes'
    #[arg(long)]
    pub(crate) lane: Option<String>,
    /// In place of the build file's, like the flags below
    #[arg(long)]
    pub(crate) project: Option<String>,
    #[arg(long)]
    revision: Option<String>,
    #[arg(long)]
    branch: Option<String>,
    /// The revision's place in its branch: higher is newer
    #[arg(long, value_name = "N")]
    order: Option<i64>,
    #[arg(long)]
    author: Option<String>,
    #[arg(long, value_name = "patch|mainline", value_parser = kind)]
    kind: Option<Kind>,
    /// Make the build a release baseline of this name
    #[arg(long)]
    tag: Option<String>,
    /// The branch that a patch is for; it is compared with that branch at their merge base
    #[arg(long, value_name = "BRANCH")]
    base_branch: Option<String>,
    /// The merge base itself, where there is no checkout to find it in
    #[arg(long, value_name = "REVISION")]
    base_revision: Option<String>,
    /// The smallest change that matters, for metrics that have no threshold of their own [default:
    /// 5% in a paired run]
    #[arg(long, value_name = "PERCENT")]
    pub(crate) threshold: Option<Share>,
    #[command(flatten)]
    base: BaseOptions,
}

/// How the base of a paired run differs from the build as it is given.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Paired runs")]
#[command(group = clap::ArgGroup::new("paired").multiple(true))]
struct BaseOptions {
    /// Run every test in turns with a base that has this revision
    #[arg(long, value_name = "REVISION", group = "paired")]
    against: Option<String>,
    /// Run every test in turns with a base that has this binary
    #[arg(long, value_name = "PATH", group = "paired")]
    against_binary: Option<PathBuf>,
    /// Run every test in turns with a base that has this value in `runtime`
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment, group = "paired")]
    against_set: Vec<(String, String)>,
    /// The most pairs of a test [default: 20]
    #[arg(long, value_name = "N", requires = "paired")]
    max_pairs: Option<u32>,
}

impl BaseOptions {
    /// Its binary is added once that is uploaded.
    fn paired_with(&self) -> Option<PairedWith> {
        let mut base = PairedWith::default();
        (base.revision, base.max_pairs) = (self.against.clone(), self.max_pairs);
        base.set = self.against_set.iter().cloned().collect();
        let is_paired =
            base.revision.is_some() || self.against_binary.is_some() || !base.set.is_empty();
        is_paired.then_some(base)
    }
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn kind(text: &str) -> Result<Kind, serde_json::Error> {
    serde_json::from_value(text.into())
}

/// A build that is ready to submit. Its parsed file is kept because a long one is slow to parse.
pub(crate) struct LocalBuild {
    pub(crate) gathered: Gathered,
    pub(crate) written: BuildFile,
    /// That of the build file, to which its paths are relative.
    pub(crate) directory: PathBuf,
    base_binary: Option<PathBuf>,
}

impl BuildOptions {
    /// Reads a build file and all that it names.
    pub(crate) fn gather(
        &self,
        file: &Path,
        library: &Library,
        listing: Listing,
    ) -> Result<LocalBuild, Failure> {
        let (file, source) = read(file, library)?;
        let name = file.display().to_string();
        let written = BuildFile::parse(&source, &name)?;
        let mut submission = Submission::new(source, Some(name));
        let options = self.clone();
        submission.only_tasks = options.tasks;
        submission.set = options.set.into_iter().collect();
        (submission.repeat, submission.profile) = (options.repeat, options.profile);
        submission.lane = options.lane;
        (submission.against, submission.threshold) =
            (options.base.paired_with(), options.threshold);
        submission.origin = Overrides {
            project: options.project,
            revision: options.revision,
            branch: options.branch,
            order: options.order,
            author: options.author,
            kind: options.kind,
            tag: options.tag,
        };
        // A CI job passes a variable that its system may not have set.
        let branch = given(&options.base_branch).map(intake::short_branch);
        submission.base.branch = branch.map(str::to_owned);
        submission.base.revision = given(&options.base_revision).map(str::to_owned);
        if submission.origin.project.is_none() && written.origin.project.is_empty() {
            submission.origin.project = checkout::project();
        }
        check_readable("--binary", self.binary.as_deref())?;
        check_readable("--against-binary", self.base.against_binary.as_deref())?;
        let base = file.parent().filter(|base| !base.as_os_str().is_empty());
        let directory = base.unwrap_or(Path::new(".")).to_owned();
        let mut gathered = intake::gather(submission, &directory, listing)?;
        gathered.binary = options.binary;
        Ok(LocalBuild {
            gathered,
            written,
            directory,
            base_binary: options.base.against_binary,
        })
    }
}

fn check_readable(flag: &str, path: Option<&Path>) -> Result<(), Failure> {
    let Some(path) = path else {
        return Ok(());
    };
    let unreadable = |cause| format!("cannot read {flag} {}: {cause}", path.display());
    let opened = std::fs::File::open(path).map(drop);
    opened.map_err(|cause| Failure::bad_input(unreadable(cause)))
}

/// A name that no file has may be that of a build in the library.
pub(crate) fn read(file: &Path, library: &Library) -> Result<(PathBuf, String), Failure> {
    let (name, names) = (file.to_string_lossy().into_owned(), library.builds());
    if file.is_file() || !names.contains(&name) {
        let hint = match file.exists() {
            true => String::new(),
            false => did_you_mean(&name, names.iter().map(String::as_str)),
        };
        let source =
            text::read(file).map_err(|cause| Failure::bad_input(format!("{cause}{hint}")))?;
        return Ok((file.to_owned(), source));
    }
    let found = library.build(&name)?;
    Ok((PathBuf::from(&found.name), found.text()?))
}

async fn upload_binary(client: &Client, path: &Path) -> Result<Digest, Failure> {
    note(format!("uploading {}", path.display()));
    if !path.is_dir() {
        return client.upload(path).await;
    }
    let archive = tempfile::NamedTempFile::new().map_err(Failure::infrastructure)?;
    bundle::pack(path, &[".".to_owned()], archive.path()).map_err(Failure::bad_input)?;
    client.upload(archive.path()).await
}

pub(crate) async fn submit(client: &Client, build: LocalBuild) -> Result<BuildView, Failure> {
    let LocalBuild {
        gathered,
        written,
        base_binary,
        ..
    } = build;
    let mut submission = gathered.submission;
    checkout::find_base(&mut submission, &written);
    if let Some(bundle) = &gathered.bundle {
        submission.files = Some(client.upload(bundle).await?);
    }
    if let Some(binary) = &gathered.binary {
        submission.binary = Some(upload_binary(client, binary).await?);
    }
    if let Some((base, binary)) = submission.against.as_mut().zip(base_binary) {
        base.binary = Some(upload_binary(client, &binary).await?);
    }
    let request = || client.request(Method::POST, &["builds"]).json(&submission);
    let build = client.start(request).await?;
    announce(&build);
    Ok(build)
}

pub(crate) fn announce(build: &BuildView) {
    for warning in &build.warnings {
        note(format!("warning: {warning}"));
    }
    let summary = &build.summary;
    note(format!(
        "build {} accepted into lane {}: {} test(s), {} with history",
        summary.id, summary.lane, summary.test_count, summary.tests_with_history
    ));
}
