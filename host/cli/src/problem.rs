//! Shows an error, with the line of the job that it is about.

use std::process::ExitCode;

use cofferdam_core::{Error, ErrorKind};
use cofferdam_engine::JobFile;
use cofferdam_sandbox::printable;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};

pub fn report(error: &Error, file: Option<&JobFile>) -> ExitCode {
    let mut diagnostic = MietteDiagnostic::new(
        cofferdam_engine::redact(&error.message).lines().map(printable).collect::<Vec<_>>().join("\n"),
    );
    diagnostic.help = error.help.as_deref().map(printable);
    // A generated job may be one line of megabytes.
    let file = file.filter(|file| file.text.lines().all(|line| line.len() < 10_000));
    let position = file.filter(|_| error.kind == ErrorKind::Job).and_then(|file| Some((file, file.locate(error)?)));
    let report = match position {
        Some((file, bytes)) => Report::new(diagnostic.with_label(LabeledSpan::underline(bytes)))
            .with_source_code(NamedSource::new(file.path.display().to_string(), file.redacted())),
        None => Report::new(diagnostic),
    };
    let mut theme =
        if console::colors_enabled_stderr() { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    theme.characters.error = "error:".into();
    let mut text = String::new();
    // A wrapped message could not be searched for in a log.
    let rendered = GraphicalReportHandler::new_themed(theme)
        .with_wrap_lines(false)
        .with_context_lines(1)
        .render_report(&mut text, &*report);
    crate::say(if rendered.is_ok() { text.trim() } else { &error.message });
    exit_status(error)
}

pub fn exit_status(error: &Error) -> ExitCode {
    ExitCode::from(if error.kind == ErrorKind::Job { 2 } else { 1 })
}
