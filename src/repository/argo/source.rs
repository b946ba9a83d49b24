//! One source of an Application: a chart, a kustomization or a directory of manifests.

use std::path::{Path, PathBuf};

use globset::Glob;
use serde_json::json;

use super::overrides::{ToolSettings, expand};
use crate::manifest::{Walk, has_manifest_extension, has_variable, real};
use crate::repository::checkout::{HAS_VARIABLE, Remote};
use crate::repository::family::Context;
use crate::repository::gap::{Failure, Gap};
use crate::repository::helm::{self, Assignment, ChartSource, HelmRelease, RemoteChart};
use crate::repository::input::Record;
use crate::repository::kustomize::{self, Kustomization};
use crate::repository::recipe::Part;
use crate::repository::setting::Setting;

pub struct Sources<'a> {
    pub application: &'a Setting,
    pub all: &'a [Setting],
    pub context: &'a Context<'a>,
    pub record: &'a mut Record,
}

fn remote_of(source: &Setting) -> Remote {
    source.text("repoURL").map_or(Remote::Unknown, Remote::Url)
}

impl Sources<'_> {
    pub fn part(&mut self, source: &Setting) -> Result<Part, Failure> {
        let (repository, version) =
            (source.text("repoURL").unwrap_or_default(), source.text("targetRevision"));
        if source.get("chart").is_some() || repository.starts_with("oci://") {
            let scheme = if repository.contains("://") { "" } else { "oci://" };
            let (repository, name) =
                (format!("{scheme}{repository}"), source.text("chart").unwrap_or_default());
            return self.release(
                source,
                Ok(ChartSource::Remote(RemoteChart { repository, name, version })),
            );
        }
        let (path, files) = (source.text("path").unwrap_or_default(), &self.context.renderer.files);
        match self.context.checkout.directory(&remote_of(source), &path, files) {
            Err(failure) if source.get("helm").is_some() => self.release(source, Err(failure)),
            Ok(directory) if source.get("plugin").is_some() => {
                // What the plugin starts from need not render without it.
                let inputs = kustomize::file_in(&directory)
                    .into_iter()
                    .chain([directory.join(helm::FILE_NAME)]);
                self.record.reads.extend(inputs.map(|file| real(&file)));
                Err(Failure::out_of_reach("a plugin renders it"))
            }
            Err(failure) => Err(failure),
            Ok(directory) if source.get("directory").is_some() => self.manifests(source, directory),
            Ok(directory)
                if kustomize::file_in(&directory).is_some() && source.get("helm").is_none() =>
            {
                self.kustomization(source, &directory)
            }
            Ok(directory) if directory.join(helm::FILE_NAME).exists() => {
                self.release(source, Ok(ChartSource::Local(directory)))
            }
            Ok(directory) => self.manifests(source, directory),
        }
    }

    fn release(
        &mut self,
        source: &Setting,
        chart: Result<ChartSource, Failure>,
    ) -> Result<Part, Failure> {
        let at = source.get("chart").or(source.get("path")).unwrap_or(source.clone());
        let mut release = HelmRelease::new(chart, at);
        let (files, application) = (&self.context.renderer.files, self.application);
        let helm = ToolSettings::of("helm", source, application, release.local_directory(), files)?;
        let expand = |value: Setting| expand(&value, source, application);
        release.name = helm.text("releaseName").or(self.application.text("metadata.name"));
        release.namespace =
            helm.text("namespace").or(self.application.text("spec.destination.namespace"));
        release.kube_version = helm.text("kubeVersion");
        release.api_versions =
            helm.list("apiVersions").iter().filter_map(|it| it.text("")).collect();

        for entry in helm.list("valueFiles").into_iter().map(expand) {
            match self.place(&entry, &release)? {
                Some(file) if file.exists() || file.is_symlink() => {
                    self.record.reads.insert(files.admit(&file)?);
                    release.values.extend(files.documents(&file)?);
                }
                Some(_) if !helm.is_true("ignoreMissingValueFiles") => {
                    let reason = format!(
                        "its values file {} does not exist",
                        entry.text("").unwrap_or_default()
                    );
                    let is_excused = self.context.rests_on_defaults;
                    return Err(if is_excused {
                        Failure::out_of_reach(reason)
                    } else {
                        Failure::broken(reason)
                    });
                }
                _ => {}
            }
        }
        release.values.extend(helm.0.iter().filter_map(|layer| layer.get("valuesObject")));
        if let (None, Some(text)) = (helm.get("valuesObject"), helm.get("values")) {
            let broken = |fault| Failure::broken(format!("its values: {fault}"));
            release.values.extend(text.documents(&files.allowance).map_err(broken)?);
        }
        for parameter in helm.list("parameters") {
            let flag = if parameter.is_true("forceString") { "--set-string" } else { "--set" };
            let value = parameter.get("value").map_or_else(|| parameter.derive(&json!("")), expand);
            release.assignments.extend(parameter.text("name").map(|key| Assignment {
                flag,
                key,
                value,
            }));
        }
        for parameter in helm.list("fileParameters") {
            let Some((key, path)) = parameter.text("name").zip(parameter.get("path")) else {
                continue;
            };
            let Some(file) = self.place(&expand(path.clone()), &release)? else { continue };
            let value = path.derive(&files.text(&file)?.text.into());
            release.assignments.push(Assignment { flag: "--set-literal", key, value });
        }
        Ok(Part::Chart(release))
    }

    /// Where a file for Helm would be. None if it is not in this repository.
    fn place(
        &mut self,
        entry: &Setting,
        release: &HelmRelease,
    ) -> Result<Option<PathBuf>, Failure> {
        let (path, checkout) = (entry.text("").unwrap_or_default(), self.context.checkout);
        if has_variable(&path) {
            return Err(Failure::out_of_reach(HAS_VARIABLE));
        }
        let lent = path.strip_prefix('$').and_then(|rest| rest.split_once('/'));
        let lender = lent.and_then(|(name, _)| {
            self.all.iter().find(|it| it.text("ref").as_deref() == Some(name))
        });
        let place = match (lender.zip(lent), release.local_directory()) {
            _ if path.contains("://") => None,
            (Some((lender, (_, path))), _) => {
                let place = checkout.place(path);
                checkout
                    .is(&remote_of(lender))
                    .unwrap_or(place.parent().is_some_and(Path::exists))
                    .then_some(place)
            }
            (None, Some(_)) if path.starts_with('/') => Some(checkout.place(&path)),
            (None, Some(chart)) => Some(chart.join(&path)),
            // Helm reads a chart's own defaults in any case.
            (None, None) if path == "values.yaml" => return Ok(None),
            (None, None) => None,
        };
        if place.is_none() {
            let reason = "it is not in this repository, so the chart was rendered without it";
            self.record.gaps.push(Gap::of_part("ValuesFile", &path, reason, entry.clone()));
        }
        Ok(place)
    }

    fn kustomization(&mut self, source: &Setting, directory: &Path) -> Result<Part, Failure> {
        let files = &self.context.renderer.files;
        let mut kustomization = Kustomization::read(directory, files)?;
        let settings =
            ToolSettings::of("kustomize", source, self.application, Some(directory), files)?;
        for key in ["namePrefix", "nameSuffix", "namespace", "commonAnnotations", "patches"] {
            kustomization.add(key, settings.get(key));
        }
        self.record.renamings.extend(settings.0.iter().map(Kustomization::renaming));

        let exists =
            |component: &Setting| directory.join(component.text("").unwrap_or_default()).exists();
        for component in settings.list("components") {
            if exists(&component) || !settings.is_true("ignoreMissingComponents") {
                kustomization.add("components", Some(component.derive(&json!([component.json()]))));
            }
        }
        if let Some(labels) = settings.get("commonLabels") {
            let entry = json!({
                "pairs": labels.json(),
                "includeSelectors": !settings.is_true("labelWithoutSelector"),
                "includeTemplates": settings.is_true("labelIncludeTemplates"),
            });
            kustomization.add("labels", Some(labels.derive(&json!([entry]))));
        }
        for size in settings.list("replicas") {
            // Argo CD takes the count as a string too.
            let Some(count) = size.get("count") else { continue };
            let number = count.text("").and_then(|text| text.parse::<u32>().ok());
            let number = number.ok_or_else(|| Failure::out_of_reach(HAS_VARIABLE))?;
            let entry = json!({"name": size.text("name"), "count": number});
            kustomization.add("replicas", Some(count.derive(&json!([entry]))));
        }
        for image in settings.list("images") {
            kustomization.add(
                "images",
                image.text("").map(|text| image.derive(&json!([image_entry(&text)]))),
            );
        }
        Ok(Part::Kustomization(kustomization))
    }

    fn manifests(&mut self, source: &Setting, directory: PathBuf) -> Result<Part, Failure> {
        let matcher = |key| {
            let glob = source.text(key).map(|pattern| Glob::new(&pattern)).transpose();
            let glob = glob.map_err(|error| Failure::broken(format!("its {key}: {error}")))?;
            Ok::<_, Failure>(glob.map(|glob| glob.compile_matcher()))
        };
        let (include, exclude) = (matcher("directory.include")?, matcher("directory.exclude")?);
        let (files, recurses) = (&self.context.renderer.files, source.is_true("directory.recurse"));
        let mut walk = Walk::within(&files.boundary);
        let mut found = walk.files_under(&directory, |entry| !recurses && entry.is_dir());
        if let Some(error) = walk.errors.into_iter().next() {
            return Err(error.into());
        }
        found.retain(|file| {
            let within = file.strip_prefix(&directory).unwrap_or(file);
            has_manifest_extension(file)
                && include.as_ref().is_none_or(|glob| glob.is_match(within))
                && !exclude.as_ref().is_some_and(|glob| glob.is_match(within))
        });
        let mut found: Vec<_> =
            found.iter().map(|file| files.admit(file)).collect::<Result<_, _>>()?;
        let opts_out = |file: &mut PathBuf| {
            files.text(file).is_ok_and(|file| file.text.contains("+argocd:skip-file-rendering"))
        };
        // They count as read, or they would be judged as plain files.
        self.record.reads.extend(found.extract_if(.., opts_out));
        Ok(Part::Files { directory, files: found })
    }
}

/// From `NAME=NEW_NAME:TAG`, where any part but one name may be missing.
fn image_entry(text: &str) -> serde_json::Value {
    let (old, new) = text.split_once('=').unwrap_or((text, text));
    let split = |image: &str| {
        let image = image.split('@').next().unwrap_or_default();
        let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        tagged
            .map_or((image.to_owned(), None), |(name, tag)| (name.to_owned(), Some(tag.to_owned())))
    };
    let (new_name, tag) = split(new);
    json!({"name": split(old).0, "newName": new_name, "newTag": tag})
}
