//! Recognises the classes of lambdas, to which DWARF gives neither a name nor a number.

use crate::dwarf::entries::Entry;
use crate::dwarf::outline::is_class;

/// The `operator()` of a lambda's class, or if that is never called another of its methods.
pub fn lambda_method<'a>(class: &Entry<'a>) -> Option<Entry<'a>> {
    if !is_class(class.tag()) || class.has(gimli::DW_AT_name) {
        return None;
    }
    let members = class.children()?;
    let named = |start: &[u8]| {
        let is_named =
            |it: &Entry| it.string(gimli::DW_AT_name).is_some_and(|it| it.starts_with(start));
        members.iter().find(|it| it.has(gimli::DW_AT_artificial) && is_named(it))
    };
    named(b"operator()").or_else(|| named(b"~<lambda>")).cloned()
}

/// The unnamed classes of its scope that come before one in the source.
pub fn earlier_unnamed<'a>(class: &Entry<'a>) -> Option<Vec<Entry<'a>>> {
    let place = |it: &Entry| {
        (it.number(gimli::DW_AT_decl_line), it.number(gimli::DW_AT_decl_column), it.die.offset())
    };
    let scopes = class.unit.outline().ok()?.scopes_beside(class.die.offset());
    let is_earlier =
        |it: &Entry| is_class(it.tag()) && !it.has(gimli::DW_AT_name) && place(it) < place(class);
    Some(scopes.filter_map(|offset| class.at(offset)).filter(is_earlier).collect())
}

/// Before version 13, GCC counts all lambdas of a scope together, whatever their parameters.
pub fn is_numbered_by_signature(class: &Entry<'_>) -> bool {
    let version = || {
        let producer = class.root()?.string(gimli::DW_AT_producer)?;
        let version = str::from_utf8(&producer).ok()?.strip_prefix("GNU ")?.split(' ').nth(1)?;
        version.split('.').next()?.parse::<u32>().ok()
    };
    version().is_some_and(|version| version >= 13)
}

/// The variable outside any function that a lambda initialises, which counts as its scope.
pub fn initialised_variable<'a>(class: &Entry<'a>) -> Option<Entry<'a>> {
    let scope = class.parent().or_else(|| class.root())?;
    let has_type = |variable: &Entry| {
        let types = std::iter::successors(variable.follow(gimli::DW_AT_type), |it| {
            it.follow(gimli::DW_AT_type).filter(|_| it.tag() == gimli::DW_TAG_const_type)
        });
        types.take(2).any(|it| it.id() == class.id())
    };
    let members = (scope.tag() != gimli::DW_TAG_subprogram).then(|| scope.children())??;
    members.into_iter().find(|it| it.tag() == gimli::DW_TAG_variable && has_type(it))
}
