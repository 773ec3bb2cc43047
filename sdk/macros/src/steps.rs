//! What `#[workflow]` expands to.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Error, FnArg, ImplItem, ItemImpl, Signature};

pub fn register(block: &ItemImpl) -> syn::Result<TokenStream> {
    let (state, private) = (&block.self_ty, quote!(::skillhost_sdk::__private));
    let (mut start, mut arms) = (None, Vec::new());
    for item in &block.items {
        let ImplItem::Fn(method) = item else { continue };
        let (signature, ident) = (&method.sig, &method.sig.ident);
        if !returns_next(signature) {
            continue;
        }
        let name = ident.unraw().to_string();
        let step = match signature.inputs.iter().collect::<Vec<_>>()[..] {
            [FnArg::Receiver(_)] if name == "start" => {
                quote!(|state: &mut #state, _: #private::NoInput| state.#ident())
            }
            [FnArg::Receiver(_)] => {
                quote!(|state: &mut #state, _: #private::IgnoredAny| state.#ident())
            }
            [FnArg::Receiver(_), _] => quote!(<#state>::#ident),
            _ => {
                return Err(Error::new_spanned(
                    signature,
                    "a step takes `&mut self` and one argument at most",
                ));
            }
        };
        arms.push(quote!(#name => #private::step(turn, #step),));
        start = start.or((name == "start").then_some(step));
    }
    let start = start.ok_or_else(|| {
        Error::new_spanned(
            state,
            "a workflow needs a first step: `fn start(&mut self) -> Result<Next<…>>`",
        )
    })?;
    Ok(quote! {
        #private::inventory::submit! {
            #private::Workflow {
                schemas: || #private::workflow_schemas(#start),
                step: |name, turn| match name {
                    #(#arms)*
                    _ => #private::unknown_step(name),
                },
            }
        }
    })
}

fn returns_next(signature: &Signature) -> bool {
    let mut tokens = signature.output.to_token_stream().into_iter();
    tokens.any(|token| matches!(token, TokenTree::Ident(name) if name == "Next"))
}
