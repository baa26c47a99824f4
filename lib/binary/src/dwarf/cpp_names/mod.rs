//! Names the C++ functions that have no linkage name, as the demangler would.
//!
//! GCC gives none to a function that other files cannot call: a lambda, a static function, anything
//! in an anonymous namespace or a local class, and a template that is instantiated with those.

mod closures;
mod text;

use foldhash::HashMap;
use gimli::{AttributeValue, DW_AT_name, DW_AT_type};

use super::entries::{Entry, EntryId};
use super::outline::is_class;
use crate::demangle::{MAX_LENGTH, NameStyle};

/// Types may refer to each other in a circle, or double at each level. These limit one name.
const MAX_DEPTH: usize = 96;
const MAX_ENTRIES: usize = 100_000;

#[derive(Default)]
pub struct CppNames {
    /// The qualified names of namespaces, types and functions.
    scopes: HashMap<EntryId, String>,
    depth: usize,
    entries_left: usize,
}

/// Where a type is written.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Anywhere,
    /// In a list of parameters, where a `const` at the top level is dropped.
    Parameter,
}

impl CppNames {
    /// `None` if the function's plain name is all that can be said. `user` is an entry in the unit
    /// that has its code.
    pub fn qualified(&mut self, user: &Entry<'_>, function: &Entry<'_>) -> Option<String> {
        let declaration = function.clone().origins().last()?;
        // The units that dwz makes state no language.
        let language = |it: &Entry| it.root()?.number(gimli::DW_AT_language);
        if !is_cpp(language(&declaration).or_else(|| language(user))?)
            || !declaration.unit.outline().ok()?.has_types
            || has_c_linkage(&declaration)
        {
            return None;
        }
        self.entries_left = MAX_ENTRIES;
        let (name, signature) = (source_name(&declaration)?, self.scope(function)?);
        let Some((name, _)) = text::split_template(&name) else { return Some(signature) };
        // A template has its return type too, unless it is a constructor or a conversion.
        let class = declaration.parent().and_then(|it| source_name(&it)).unwrap_or_default();
        if class.split('<').next() == Some(name) || name.starts_with("operator ") {
            return Some(signature);
        }
        let result = match declaration.has(gimli::DW_AT_artificial) {
            true => "auto".to_owned(),
            false => self.type_of(&declaration, "", Position::Anywhere)?,
        };
        Some(format!("{result} {signature}"))
    }

    fn limited(&mut self, write: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        self.entries_left = self.entries_left.checked_sub(1).filter(|_| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let text = write(self);
        self.depth -= 1;
        text.filter(|it| it.len() <= MAX_LENGTH)
    }

    /// The children of an entry, with those of a parameter pack in its place.
    fn members<'a>(&mut self, entry: &Entry<'a>) -> Option<Vec<Entry<'a>>> {
        let mut members = Vec::new();
        for child in entry.children()? {
            match child.tag() {
                gimli::DW_TAG_GNU_template_parameter_pack
                | gimli::DW_TAG_GNU_formal_parameter_pack => members.extend(child.children()?),
                _ => members.push(child),
            }
        }
        self.entries_left = self.entries_left.checked_sub(members.len())?;
        Some(members)
    }

    /// The qualified name of a namespace, a type or a function.
    fn scope(&mut self, entry: &Entry<'_>) -> Option<String> {
        if let Some(name) = self.scopes.get(&entry.id()) {
            return Some(name.clone());
        }
        let name = self.limited(|this| this.new_scope(entry))?;
        self.scopes.insert(entry.id(), name.clone());
        Some(name)
    }

    fn new_scope(&mut self, entry: &Entry<'_>) -> Option<String> {
        let declaration = entry.clone().origins().last()?;
        let is_function = entry.tag() == gimli::DW_TAG_subprogram;
        if let Some(name) = demangled_scope(entry) {
            return Some(name);
        } else if is_function && has_c_linkage(&declaration) {
            return source_name(&declaration);
        }
        let mut name = match declaration.parent() {
            Some(parent) => self.scope(&parent)? + "::",
            None => String::new(),
        };
        name += &match source_name(&declaration) {
            Some(own) => self.with_arguments(&own, entry)?,
            None if entry.tag() == gimli::DW_TAG_namespace => "(anonymous namespace)".to_owned(),
            None => self.unnamed_type(entry)?,
        };
        if is_function {
            name += &self.signature(&with_parameters(entry).unwrap_or(declaration))?;
        }
        Some(text::abbreviated(name))
    }

    fn template_parameters<'a>(&mut self, entry: &Entry<'a>) -> Option<Vec<Entry<'a>>> {
        for origin in entry.clone().origins() {
            let mut members = self.members(&origin)?;
            members.retain(|it| {
                matches!(
                    it.tag(),
                    gimli::DW_TAG_template_type_parameter
                        | gimli::DW_TAG_template_value_parameter
                        | gimli::DW_TAG_GNU_template_template_param
                )
            });
            if !members.is_empty() {
                return Some(members);
            }
        }
        Some(Vec::new())
    }

    /// GCC's own text for a template's arguments does not tell lambdas apart. It is used only where
    /// their entries are missing.
    fn with_arguments(&mut self, name: &str, entry: &Entry<'_>) -> Option<String> {
        let Some((name, written)) = text::split_template(name) else {
            return Some(text::with_demangled_base_types(name));
        };
        let parameters = self.template_parameters(entry)?;
        let argument = |(index, text): (usize, &&str)| {
            let parameter = parameters.get(index).filter(|_| parameters.len() == written.len());
            let exact = parameter.and_then(|it| self.argument(it));
            exact.unwrap_or_else(|| text::with_demangled_base_types(text))
        };
        let arguments = Vec::from_iter(written.iter().enumerate().map(argument));
        Some(text::join_template(name, &arguments))
    }

    fn argument(&mut self, parameter: &Entry<'_>) -> Option<String> {
        if parameter.tag() == gimli::DW_TAG_template_type_parameter {
            return self.type_of(parameter, "", Position::Anywhere);
        }
        let value = match parameter.die.attr_value(gimli::DW_AT_const_value)? {
            AttributeValue::Sdata(value) => value.into(),
            value => value.udata_value()?.into(),
        };
        Some(text::literal(&self.type_of(parameter, "", Position::Parameter)?, value))
    }

    fn unnamed_type(&mut self, class: &Entry<'_>) -> Option<String> {
        let earlier = closures::earlier_unnamed(class)?;
        self.entries_left = self.entries_left.checked_sub(earlier.len())?;
        let lambdas = Vec::from_iter(earlier.iter().filter_map(closures::lambda_method));
        let Some(method) = closures::lambda_method(class) else {
            // A class that is only declared may be a lambda's.
            let number = earlier.len() - lambdas.len() + 1;
            return class.die.has_children().then(|| format!("{{unnamed type#{number}}}"));
        };
        let signature = self.lambda_parameters(&method)?;
        if let Some(variable) = closures::initialised_variable(class) {
            return Some(format!("{}::{{lambda{signature}#1}}", source_name(&variable)?));
        }
        let counts_all = !closures::is_numbered_by_signature(class);
        let counts =
            |it: &&Entry| counts_all || self.lambda_parameters(it).as_ref() == Some(&signature);
        Some(format!("{{lambda{signature}#{}}}", lambdas.iter().filter(counts).count() + 1))
    }

    /// DWARF has only the types that a generic lambda was called with. A parameter is taken to be
    /// `auto` if it has the type of the next template argument.
    fn lambda_parameters(&mut self, method: &Entry<'_>) -> Option<String> {
        let generic = self.template_parameters(method)?;
        let arguments = Vec::from_iter(generic.iter().filter_map(|it| self.argument(it)));
        let mut arguments = arguments.iter().zip(1..).peekable();
        let mut parameters = self.parameter_types(method)?;
        for parameter in &mut parameters {
            let Some(&(argument, number)) = arguments.peek() else { break };
            let added = parameter.strip_prefix(argument.as_str());
            if let Some(added) = added.filter(|it| it.is_empty() || it.starts_with([' ', '*', '&']))
            {
                // Only `auto&&` makes the argument itself a reference.
                let added = if argument.ends_with('&') { "&&" } else { added };
                *parameter = format!("auto:{number}{added}");
                arguments.next();
            }
        }
        Some(format!("({})", parameters.join(", ")))
    }

    fn parameter_types(&mut self, function: &Entry<'_>) -> Option<Vec<String>> {
        let mut types = Vec::new();
        for member in self.members(function)? {
            match member.tag() {
                gimli::DW_TAG_formal_parameter if !member.has(gimli::DW_AT_artificial) => {
                    types.push(self.type_of(&member, "", Position::Parameter)?);
                }
                gimli::DW_TAG_unspecified_parameters => types.push("...".to_owned()),
                _ => {}
            }
        }
        Some(types)
    }

    /// The parameters, and what follows them. Whether a method is `const` shows in the type of `this`.
    fn signature(&mut self, function: &Entry<'_>) -> Option<String> {
        let members = self.members(function)?;
        let first = members.into_iter().find(|it| it.tag() == gimli::DW_TAG_formal_parameter);
        let this = first.filter(|it| it.has(gimli::DW_AT_artificial));
        let types = std::iter::successors(this, |it| it.follow(DW_AT_type)).take(8);
        let tags = types.map(|it| it.tag()).skip_while(|&it| it != gimli::DW_TAG_pointer_type);
        let tags = Vec::from_iter(tags);
        let qualifiers = [
            (tags.contains(&gimli::DW_TAG_const_type), " const"),
            (tags.contains(&gimli::DW_TAG_volatile_type), " volatile"),
            (function.has(gimli::DW_AT_reference), " &"),
            (function.has(gimli::DW_AT_rvalue_reference), " &&"),
        ];
        let qualifiers = String::from_iter(qualifiers.iter().filter(|it| it.0).map(|it| it.1));
        Some(format!("({}){qualifiers}", self.parameter_types(function)?.join(", ")))
    }

    /// The type of an entry. `outer` is what the types around it have added, such as ` const*`.
    fn type_of(&mut self, entry: &Entry<'_>, outer: &str, position: Position) -> Option<String> {
        if !entry.has(DW_AT_type) {
            return Some(format!("void{outer}"));
        }
        let kind = entry.follow(DW_AT_type)?;
        self.limited(|this| this.type_name(&kind, outer, position))
    }

    fn type_name(&mut self, kind: &Entry<'_>, outer: &str, position: Position) -> Option<String> {
        let is_dropped = |qualifier| {
            outer.starts_with(qualifier) || outer.is_empty() && position != Position::Anywhere
        };
        let grouped =
            |outer: &str| if outer.is_empty() { String::new() } else { format!("({outer})") };
        let added = match kind.tag() {
            gimli::DW_TAG_pointer_type => "*",
            gimli::DW_TAG_reference_type => "&",
            gimli::DW_TAG_rvalue_reference_type => "&&",
            gimli::DW_TAG_const_type if !is_dropped(" const") => " const",
            gimli::DW_TAG_volatile_type if !is_dropped(" volatile") => " volatile",
            gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => "",
            gimli::DW_TAG_typedef => "",
            gimli::DW_TAG_subroutine_type => {
                let result = self.type_of(kind, "", Position::Anywhere)?;
                let signature = self.signature(kind)?;
                return Some(format!("{result} {}{signature}", grouped(outer.trim_start())));
            }
            gimli::DW_TAG_ptr_to_member_type => {
                let class = self.scope(&kind.follow(gimli::DW_AT_containing_type)?)?;
                return self.type_of(kind, &format!(" {class}::*{outer}"), Position::Anywhere);
            }
            gimli::DW_TAG_array_type => {
                let length = |it: &Entry| {
                    let last = it.number(gimli::DW_AT_upper_bound).map(|it| it.wrapping_add(1));
                    last.map_or("[]".to_owned(), |length| format!("[{length}]"))
                };
                let lengths = String::from_iter(self.members(kind)?.iter().map(length));
                let (qualifier, outer) =
                    outer.strip_prefix(" const").map_or(("", outer), |it| (" const", it));
                let element = self.type_of(kind, qualifier, Position::Anywhere)?;
                return Some(format!(
                    "{element} {}",
                    format!("{} {lengths}", grouped(outer)).trim_start()
                ));
            }
            _ => return Some(self.scope(kind)? + outer),
        };
        self.type_of(kind, &format!("{added}{outer}"), position)
    }
}

fn is_cpp(language: u64) -> bool {
    matches!(
        gimli::DwLang(language as u16),
        gimli::DW_LANG_C_plus_plus
            | gimli::DW_LANG_C_plus_plus_03
            | gimli::DW_LANG_C_plus_plus_11
            | gimli::DW_LANG_C_plus_plus_14
            | gimli::DW_LANG_C_plus_plus_17
            | gimli::DW_LANG_C_plus_plus_20
    )
}

fn source_name(entry: &Entry<'_>) -> Option<String> {
    Some(entry.string(DW_AT_name)?.to_string_lossy().into_owned())
}

/// The earliest of a function's entries that lists its parameters. That is its declaration, unless
/// its class was moved to a type unit.
fn with_parameters<'a>(function: &Entry<'a>) -> Option<Entry<'a>> {
    let is_parameter =
        |it: &Entry| it.tag() == gimli::DW_TAG_formal_parameter && it.has(DW_AT_type);
    let origins = Vec::from_iter(function.clone().origins());
    origins.into_iter().rfind(|it| it.children().is_some_and(|it| it.iter().any(is_parameter)))
}

/// Whether a function without a linkage name is `main` or `extern "C"`.
fn has_c_linkage(declaration: &Entry<'_>) -> bool {
    declaration.has(gimli::DW_AT_external)
        && declaration.string(DW_AT_name).is_some_and(|it| !it.contains(&b'<'))
        && declaration.parent().is_none_or(|it| !is_class(it.tag()) && it.has(DW_AT_name))
}

/// The name of a function that has a linkage name, or of a class that only a typedef names. It is
/// demangled as the scope of something, where a template has no return type.
fn demangled_scope(entry: &Entry<'_>) -> Option<String> {
    let raw = entry.clone().origins().find_map(|it| it.linkage_name())?;
    let (start, raw, end) = match entry.tag() {
        gimli::DW_TAG_subprogram => ("_ZZ", raw.strip_prefix(b"_Z")?, "E1x"),
        _ => ("_Z1xP", &*raw, ""),
    };
    let text = NameStyle::Demangled.format(&[start.as_bytes(), raw, end.as_bytes()].concat());
    let name = text.strip_suffix("::x").or_else(|| text.strip_prefix("x(")?.strip_suffix("*)"));
    name.map(str::to_owned)
}
