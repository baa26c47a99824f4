//! Draws the layouts of `perfpipe-render` on a terminal's screen.
