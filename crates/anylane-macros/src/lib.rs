//! `#[derive(Struct)]`.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Error, Fields, Member, Path, parse_macro_input, parse_quote};

/// Lets a struct be a kernel's configuration, or an element of its buffers.
///
/// Its fields may be numbers, `bool`, arrays and other such structs, in any order and with any padding. Beside a
/// struct `Name` it declares `NameFields`, with a `Val` for each field: a `Val<Name>` derefs to that, and a kernel
/// makes a `Name` by returning one.
///
/// Where the library is known by another name, add `#[anylane(crate = that_name)]`.
#[proc_macro_derive(Struct, attributes(anylane))]
pub fn derive_struct(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn library_path(input: &DeriveInput) -> syn::Result<Path> {
    let mut path = parse_quote!(::anylane);
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("anylane")) {
        attribute.parse_nested_meta(|meta| {
            if !meta.path.is_ident("crate") {
                return Err(meta.error("expected `crate = path`"));
            }
            let value = meta.value()?;
            path = if value.peek(syn::LitStr) { value.parse::<syn::LitStr>()?.parse()? } else { value.parse()? };
            Ok(())
        })?;
    }
    Ok(path)
}

fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(&input.ident, "only a struct can derive `Struct`"));
    };
    let library = library_path(input)?;
    let private = quote!(#library::__private);
    let (name, visibility, view) = (&input.ident, &input.vis, format_ident!("{}Fields", input.ident));
    let members: Vec<Member> = data.fields.members().collect();
    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let visibilities = data.fields.iter().map(|field| &field.vis);

    let mut generics = input.generics.clone();
    generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!(#private::Element)));
    let (parameters, arguments, conditions) = generics.split_for_impl();

    let declaration = match &data.fields {
        Fields::Unnamed(_) => quote!((#(#visibilities #private::Val<#types>,)*) #conditions;),
        _ => quote!(#conditions { #(#visibilities #members: #private::Val<#types>,)* }),
    };
    let summary = format!("The fields of a `Val<{name}>`.");

    Ok(quote! {
        #[doc = #summary]
        #[derive(::core::clone::Clone, ::core::marker::Copy)]
        #[allow(missing_docs, dead_code)]
        #visibility struct #view #generics #declaration

        // SAFETY: each field is described at the offset that the compiler gave it.
        unsafe impl #parameters #private::Element for #name #arguments #conditions {
            type Traced = #view #arguments;

            fn describe(offset: usize, fields: &mut ::std::vec::Vec<#private::Field>) {
                #(<#types as #private::Element>::describe(offset + ::core::mem::offset_of!(Self, #members), fields);)*
            }

            fn explain(offset: usize, meanings: &mut ::std::vec::Vec<(usize, ::std::string::String)>) {
                #(<#types as #private::Element>::explain(offset + ::core::mem::offset_of!(Self, #members), meanings);)*
            }

            #[inline]
            fn leaves(&self, take: &mut impl ::core::ops::FnMut(u64)) {
                #(#private::Element::leaves(&{ self.#members }, take);)*
            }

            fn flatten(traced: Self::Traced, nodes: &mut #private::Nodes) {
                #(#private::Flatten::flatten(traced.#members, nodes);)*
            }

            fn assemble(next: &mut impl ::core::ops::FnMut(#private::Type) -> #private::Node) -> Self::Traced {
                #view { #(#members: #private::Flatten::assemble(next),)* }
            }
        }

        impl #parameters #private::Struct for #name #arguments #conditions {
            type Fields = #view #arguments;

            fn fields(traced: &Self::Traced) -> &Self::Fields {
                traced
            }
        }

        impl #parameters #private::IntoVal for #view #arguments #conditions {
            type Val = #private::Val<#name #arguments>;

            fn into_val(self) -> Self::Val {
                #private::Val::from_traced(self)
            }
        }
    })
}
