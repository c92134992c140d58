//! DWARF's entries as one table, with the few attributes that describe types and signatures.

use std::ops::Range;

use cuda_build_formats::names::demangle;
use gimli::{AttributeValue, DwTag, EndianSlice, LittleEndian, Operation, SectionId};

use crate::bindings::names;

/// An index into [`Entries`].
pub(super) type Id = usize;

#[derive(Default)]
pub(super) struct Entry {
    tag: u16,
    pub(super) name: Option<String>,
    pub(super) symbol: Option<String>,
    /// `None` stands for `void`.
    pub(super) ty: Option<Id>,
    /// The declaration that this entry completes.
    pub(super) specification: Option<Id>,
    pub(super) size: u64,
    pub(super) align: Option<u64>,
    /// A member's. A virtual base has none.
    pub(super) offset: Option<u64>,
    /// An enumerator's value, or the length of an array.
    pub(super) value: i128,
    pub(super) encoding: Option<gimli::DwAte>,
    pub(super) address_class: u64,
    pub(super) is_declaration: bool,
    /// A bit-field's width.
    pub(super) bits: Option<u64>,
    /// Where a bit-field starts: from the top of its storage unit, or from the start of its struct.
    bits_from_top: Option<i64>,
    first_bit: Option<u64>,
    /// Of its declaration.
    pub(super) line: usize,
    pub(super) is_vector: bool,
    pub(super) is_virtual: bool,
    /// Of a compilation unit.
    pub(super) is_from_clang: bool,
    /// Of a function. Only clang says.
    pub(super) has_own_convention: bool,
    pub(super) parent: Option<Id>,
    pub(super) children: Vec<Id>,
}

impl Entry {
    pub(super) fn tag(&self) -> DwTag {
        DwTag(self.tag)
    }

    pub(super) fn is_aggregate(&self) -> bool {
        matches!(self.tag(), gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type)
    }

    /// nvcc mangles the names of some enumerators.
    pub(super) fn enumerator_name(&self) -> String {
        demangle(self.name.as_deref().unwrap_or_default()).rsplit("::").next().unwrap_or_default().to_owned()
    }

    /// A type's name in the source. nvcc makes one up for a type that has none.
    pub(super) fn own_name(&self) -> Option<&str> {
        let is_numbered = |name: &str| name.strip_prefix("__C").is_some_and(|rest| rest.parse::<u32>().is_ok());
        self.name.as_deref().filter(|name| !name.starts_with("_Z") && !is_numbered(name))
    }

    /// Whether it is such as `__half`, which is in no namespace, can have only one alignment, and starts as zero.
    pub(super) fn is_cudas_number(&self) -> bool {
        self.own_name().is_some_and(|name| name.starts_with("__")) && matches!(self.size, 1 | 2)
    }

    /// The bits of a bit-field, from the start of its struct.
    pub(super) fn bit_range(&self) -> Option<Range<u64>> {
        let (width, unit_end) = (self.bits?, 8 * (self.offset.unwrap_or(0) + self.size));
        let first = self.first_bit.or_else(|| unit_end.checked_add_signed(-self.bits_from_top?)?.checked_sub(width))?;
        Some(first..first + width)
    }

    /// Whether it is a base class or an anonymous member, whose own members count as its parent's.
    pub(super) fn is_transparent(&self) -> bool {
        self.name.as_ref().is_none_or(|name| name.starts_with("__b_"))
    }
}

pub(super) struct Entries(pub(super) Vec<Entry>);

impl std::ops::Index<Id> for Entries {
    type Output = Entry;

    fn index(&self, id: Id) -> &Entry {
        &self.0[id]
    }
}

type Slice<'a> = EndianSlice<'a, LittleEndian>;

impl Entries {
    /// `sections` has each one's name and content.
    pub(super) fn parse(sections: &[(String, Vec<u8>)]) -> gimli::Result<Self> {
        let dwarf = gimli::Dwarf::load(|id: SectionId| {
            let content = sections.iter().find(|(name, _)| name == id.name()).map_or(&[][..], |(_, content)| content);
            Ok::<_, gimli::Error>(Slice::new(content, LittleEndian))
        })?;
        let (mut entries, mut headers) = (Vec::<Entry>::new(), dwarf.units());
        while let Some(header) = headers.next()? {
            let (first, abbreviations) = (entries.len(), dwarf.abbreviations(&header)?);
            let (mut raw, mut offsets, mut open) = (header.entries_raw(&abbreviations, None)?, Vec::new(), Vec::new());
            while !raw.is_empty() {
                let offset = raw.next_offset().0;
                let Some(abbreviation) = raw.read_abbreviation()? else {
                    open.pop();
                    continue;
                };
                let mut entry = Entry { tag: abbreviation.tag().0, parent: open.last().copied(), ..Entry::default() };
                for specification in abbreviation.attributes() {
                    entry.set(&raw.read_attribute(*specification)?, &dwarf, header.encoding());
                }
                let id = entries.len();
                entry.parent.into_iter().for_each(|parent| entries[parent].children.push(id));
                open.extend(abbreviation.has_children().then_some(id));
                offsets.push(offset);
                entries.push(entry);
            }
            for entry in &mut entries[first..] {
                for reference in [&mut entry.ty, &mut entry.specification] {
                    *reference = reference.and_then(|offset| Some(first + offsets.binary_search(&offset).ok()?));
                }
            }
        }
        Ok(Self(entries))
    }

    pub(super) fn children(&self, id: Id, tag: DwTag) -> Vec<&Entry> {
        self[id].children.iter().map(|&child| &self[child]).filter(|child| child.tag() == tag).collect()
    }

    /// The data members and base classes, in order.
    pub(super) fn members(&self, id: Id) -> Vec<&Entry> {
        let mut members = self.children(id, gimli::DW_TAG_inheritance);
        members.extend(self.children(id, gimli::DW_TAG_member).into_iter().filter(|member| !member.is_declaration));
        members
    }

    /// Follows typedefs and qualifiers, and the kinds of type in `also`.
    pub(super) fn peeled(&self, mut id: Option<Id>, also: &[DwTag]) -> Option<Id> {
        const ALIASES: [DwTag; 4] =
            [gimli::DW_TAG_typedef, gimli::DW_TAG_const_type, gimli::DW_TAG_volatile_type, gimli::DW_TAG_restrict_type];
        while ALIASES.iter().chain(also).any(|tag| id.is_some_and(|id| self[id].tag() == *tag)) {
            id = self[id?].ty;
        }
        id
    }

    /// Whether a value of the type is or contains a union that starts with a bit-field.
    pub(super) fn holds_union_of_bits(&self, ty: Option<Id>) -> bool {
        let Some(id) = self.peeled(ty, &[gimli::DW_TAG_array_type]) else { return false };
        let members = self.members(id);
        (self[id].tag() == gimli::DW_TAG_union_type && members.iter().take(1).any(|first| first.bits.is_some()))
            || members.iter().any(|member| self.holds_union_of_bits(member.ty))
    }

    /// Whether a pointer to it is one to constant data.
    pub(super) fn is_const(&self, id: Option<Id>) -> bool {
        id.is_some_and(|id| match self[id].tag() {
            gimli::DW_TAG_const_type => true,
            gimli::DW_TAG_typedef | gimli::DW_TAG_volatile_type | gimli::DW_TAG_array_type => {
                self.is_const(self[id].ty)
            }
            _ => false,
        })
    }

    /// The name of the enum's first enumerator that has this value.
    pub(super) fn enumerator(&self, id: Id, value: i128) -> Option<String> {
        let has_it = |entry: &&Entry| (entry.value ^ value) << (128 - 8 * self[id].size.clamp(1, 16)) == 0;
        Some(self.children(id, gimli::DW_TAG_enumerator).into_iter().find(has_it)?.enumerator_name())
    }

    /// With the namespaces and classes around it, which only the host compiler records.
    pub(super) fn qualified_name(&self, id: Id) -> Option<String> {
        let (mut name, mut at) = (self[id].own_name()?.to_owned(), id);
        while let Some(parent) = self[at].parent.filter(|&parent| self[parent].parent.is_some()) {
            name = self[parent].name.as_ref().map_or(name.clone(), |outer| format!("{outer}::{name}"));
            at = parent;
        }
        Some(name)
    }
}

/// CUDA 12 mangles the name of a type in a namespace or a class, where later releases give its last part.
fn bare_name(name: String) -> String {
    let full = demangle(&name);
    let last = names::segments(&full).pop().filter(|last| name.starts_with("_Z") && !last.contains('{'));
    last.map_or(name, str::to_owned)
}

impl Entry {
    /// References are left as offsets in the unit.
    fn set<'a>(
        &mut self,
        attribute: &gimli::Attribute<Slice<'a>>,
        dwarf: &gimli::Dwarf<Slice<'a>>,
        encoding: gimli::Encoding,
    ) {
        let text = || Some(attribute.string_value(&dwarf.debug_str)?.to_string_lossy().into_owned());
        let (value, unsigned) = (attribute.raw_value(), attribute.udata_value());
        let number = unsigned.map(i128::from).or(attribute.sdata_value().map(i128::from));
        let reference = if let AttributeValue::UnitRef(offset) = value { Some(offset.0) } else { None };
        match attribute.name() {
            gimli::DW_AT_name if self.is_aggregate() || self.tag() == gimli::DW_TAG_enumeration_type => {
                self.name = text().map(bare_name)
            }
            gimli::DW_AT_name => self.name = text(),
            gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => self.symbol = text(),
            gimli::DW_AT_type => self.ty = reference,
            gimli::DW_AT_specification | gimli::DW_AT_abstract_origin => self.specification = reference,
            gimli::DW_AT_byte_size => self.size = unsigned.unwrap_or(0),
            gimli::DW_AT_alignment => self.align = unsigned,
            gimli::DW_AT_data_member_location => {
                let first = || attribute.exprloc_value()?.operations(encoding).next().ok()?;
                self.offset = unsigned.or_else(|| match first()? {
                    Operation::PlusConstant { value } => Some(value),
                    _ => None,
                });
            }
            gimli::DW_AT_const_value | gimli::DW_AT_count => self.value = number.unwrap_or(0),
            gimli::DW_AT_upper_bound => self.value = number.map_or(0, |last| last + 1),
            gimli::DW_AT_encoding => self.encoding = attribute.u8_value().map(gimli::DwAte),
            gimli::DW_AT_address_class => self.address_class = unsigned.unwrap_or(0),
            gimli::DW_AT_declaration => self.is_declaration = true,
            gimli::DW_AT_bit_size => self.bits = unsigned,
            gimli::DW_AT_bit_offset => self.bits_from_top = number.map(|number| number as i64),
            gimli::DW_AT_data_bit_offset => self.first_bit = unsigned,
            gimli::DW_AT_decl_line => self.line = unsigned.unwrap_or(0) as usize,
            gimli::DW_AT_GNU_vector => self.is_vector = true,
            gimli::DW_AT_producer => self.is_from_clang = text().is_some_and(|producer| producer.contains("clang")),
            gimli::DW_AT_calling_convention => {
                self.has_own_convention = unsigned >= Some(gimli::DW_CC_lo_user.0.into())
            }
            gimli::DW_AT_virtuality => self.is_virtual = true,
            _ => {}
        }
    }
}
