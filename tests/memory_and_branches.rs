//! Working sets, data symbols and branches, in reports and listings.
