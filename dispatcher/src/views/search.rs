//! Finding builds by what their list shows.

use perflane_fleet::records::{Build, BuildStatus, Kind};
use serde::Deserialize;
use utoipa::IntoParams;

use super::BuildList;
use crate::dispatcher::Dispatcher;
use crate::error::Error;

#[derive(Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct BuildFilter {
    /// Words that must each be part of its id, project, branch, revision, tag, author, lane, kind
    /// or status, in either case.
    search: Option<String>,
    #[param(inline)]
    status: Option<BuildStatus>,
    #[param(inline)]
    kind: Option<Kind>,
    lane: Option<String>,
    project: Option<String>,
}

impl BuildFilter {
    fn admits(&self, build: &Build) -> bool {
        let origin = &build.origin;
        self.status.is_none_or(|status| status == build.status())
            && self.kind.is_none_or(|kind| kind == kind_of(build))
            && (self.lane.as_ref()).is_none_or(|lane| lane == build.lane.as_str())
            && (self.project.as_ref()).is_none_or(|project| *project == origin.project)
            && (self.search.as_ref()).is_none_or(|search| has_words(build, search))
    }
}

/// The trends, too, take a build of no kind for mainline.
fn kind_of(build: &Build) -> Kind {
    build.origin.kind.unwrap_or(Kind::Mainline)
}

fn has_words(build: &Build, search: &str) -> bool {
    let Build {
        id, lane, origin, ..
    } = build;
    let mut text = format!("{id} {lane} {} {}", build.status(), origin.project);
    for fact in [
        &origin.branch,
        &origin.revision,
        &origin.tag,
        &origin.author,
    ] {
        text.extend([" ", fact.as_deref().unwrap_or_default()]);
    }
    text += match kind_of(build) {
        Kind::Patch => " patch",
        Kind::Mainline => " mainline",
    };
    let (text, search) = (text.to_lowercase(), search.to_lowercase());
    // The list puts a dot between facts, and people copy it along with them.
    let mut words = search.split_whitespace().filter(|word| *word != "·");
    words.all(|word| text.contains(word))
}

impl Dispatcher {
    pub(crate) async fn find(
        &self,
        filter: &BuildFilter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<BuildList, Error> {
        if *filter == BuildFilter::default() {
            return self.list(cursor, limit).await;
        }
        let wanted = |build: &Build| filter.admits(build);
        let page = self.fleet.find_builds(cursor, limit, wanted).await?;
        let overview = self.fleet.overview().await?;
        Ok(BuildList {
            builds: self.summaries(&page.builds, overview.as_ref()).await?,
            next: page.next,
        })
    }
}
