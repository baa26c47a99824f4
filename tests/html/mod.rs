//! The HTML report, used in Chromium as a person would.

/// Ends the test, as skipped, where there is no browser.
macro_rules! need_browser {
    () => {
        need!(
            works("python3 -c 'import playwright' && command -v chromium"),
            "Chromium and Playwright"
        )
    };
}

mod amounts;
mod browser;
mod heap;
mod inputs;
mod legibility;
mod listings;
mod samples;
mod search;
mod svg;
