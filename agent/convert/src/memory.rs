//! Reads the memory out of a list of requests, limits or capacities.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use memlift_api::Bytes;

type ResourceList = BTreeMap<String, Quantity>;

pub fn memory_in(list: Option<&ResourceList>) -> Option<&Quantity> {
    list?.get("memory")
}

pub fn parse_bytes(text: &str) -> Option<Bytes> {
    text.parse().map(memlift_api::Quantity::bytes).ok()
}

pub fn memory_bytes(list: Option<&ResourceList>) -> Option<Bytes> {
    parse_bytes(&memory_in(list)?.0)
}
