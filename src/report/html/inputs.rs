//! The inputs and weights, each with the canvases on which the script draws its tiles.

use maud::{Markup, html};

use super::data::{DrawnInput, InputPicture};
use super::limits::name;
use super::owners::TileTree;
use super::section::{Column, Section, cards};
use super::views::canvas;
use crate::profile::InputProfile;
use crate::report::format::{count, counted};
use crate::tensor::TensorType;

/// So many inputs can be seen at once, and need no search.
const FEW_INPUTS: usize = 6;

/// There is no section if no run has an input.
pub(super) fn section(columns: &[Column<'_>]) -> Option<Section> {
    columns.iter().any(|column| !column.run.profile.inputs.is_empty()).then(|| Section {
        id: "inputs",
        heading: "Inputs",
        guide: "Each element has the colour of its tile, with the last axis across and the others \
                down. An op that works along a line on which the colour changes has to exchange. \
                To see part of a large tensor close up, click it or type an index.",
        body: html! {
            @if columns.iter().any(|column| column.data.inputs.len() > FEW_INPUTS) {
                div.controls role="search" {
                    input #find-input type="search" autocomplete="off" placeholder="Find an input"
                        aria-label="Find an input";
                    output #inputs-found {}
                }
            }
            (cards(columns, card))
        },
    })
}

fn card(Column { run, data }: &Column<'_>) -> Markup {
    let inputs = &run.profile.inputs;
    html! {
        div.gallery.scroll {
            @for DrawnInput { input, picture } in &data.inputs {
                @match *picture {
                    InputPicture::Map(map) => (mapped(&inputs[*input], map, &data.owners[map])),
                    InputPicture::Resident { tiles } => (resident(&inputs[*input], tiles)),
                }
            }
        }
        @if inputs.is_empty() { p { "It has no inputs." } }
        @if data.inputs.len() < inputs.len() {
            p.note {
                "These are " (data.inputs.len()) " of " (count(inputs.len()))
                ": inputs before weights, and the largest of each."
            }
        }
    }
}

fn heading(input: &InputProfile, remark: &str) -> Markup {
    html! { p {
        code { (name(&input.name)) } " " (TensorType::new(input.dtype, &*input.shape)) " "
        small { (remark) }
    } }
}

fn resident(input: &InputProfile, tiles: usize) -> Markup {
    html! {
        div.input {
            (heading(input, &format!("resident on {}", counted(tiles, "tile"))))
            p.note { "Each of those keeps a copy of the part that it reads, so an element has no one tile." }
        }
    }
}

fn mapped(input: &InputProfile, map: usize, owners: &TileTree) -> Markup {
    let width = input.shape.last().copied().unwrap_or(1);
    let is_small = width <= 32 && input.shape.iter().product::<usize>() <= 16 * width;
    let tiles = counted(input.tiles_used, "tile");
    let remark =
        format!("{} on {tiles}, chosen by {}", name(&input.layout), name(&input.chooser_label()));
    html! {
        div.input data-input=(map) {
            (heading(input, &remark))
            @if is_small { (canvas("input", "The tile of each element")) } @else {
                div.pair {
                    figure {
                        (canvas("input", "The tiles of the whole tensor"))
                        figcaption { "The whole" }
                    }
                    figure {
                        (canvas("close-up", "The tile of each element"))
                        figcaption { label {
                            "Close up at "
                            input autocomplete="off" placeholder=(vec!["0"; input.shape.len()].join(", "));
                        } }
                    }
                }
                output.note {}
            }
            @if owners.is_sample() { p.note { "The page has room only for evenly spaced elements of this one." } }
        }
    }
}
