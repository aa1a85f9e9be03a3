//! "Did you mean" for misspelt names.

/// The candidate closest to `name`, if it is close enough to be a slip.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let allowed = name.chars().count().div_ceil(3).min(4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= 16)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Says that there is no `what` called `name`, and offers the nearest candidate or lists them.
pub fn no_such<'a>(what: &str, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 40;
    let candidates: Vec<_> = candidates.into_iter().collect();
    let missing = format!("there is no {what} `{}`", name.chars().take(200).collect::<String>());
    match nearest(name, candidates.iter().copied()) {
        Some(near) => format!("{missing}; did you mean `{near}`?"),
        None if candidates.is_empty() => missing,
        None if candidates.len() > LISTED => {
            format!("{missing}; the choices are {}, …", candidates[..LISTED].join(", "))
        }
        None => format!("{missing}; the choices are {}", candidates.join(", ")),
    }
}
