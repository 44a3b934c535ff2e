//! The section `[prices]`: what an hour on each type of GPU costs.

use std::collections::BTreeMap;

use model::text::{join, suggest};
use model::{Failure, Gpu, Site, Time};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::document::Document;

const MAX_CURRENCY_CHARACTERS: usize = 16;
const MAX_PRICE: f64 = 1e9;
/// Burning brown coal gives about 1.2 kg. A higher factor than this was most likely given in grams.
const MAX_KG_CO2_PER_KWH: f64 = 2.0;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PricesConfig {
    currency: Option<Spanned<String>>,
    gpu_hour: BTreeMap<Spanned<String>, Spanned<f64>>,
    kg_co2_per_kwh: Option<Spanned<f64>>,
}

/// The prices of one day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    /// The currency, which is `None` if nothing has a price.
    #[serde(rename = "currency")]
    pub currency: Option<String>,
    /// The price of an hour on one GPU, by the GPU's type.
    #[serde(rename = "gpu_hour")]
    gpu_hour: BTreeMap<String, f64>,
    #[serde(rename = "kg_co2_per_kwh")]
    pub kg_co2_per_kwh: Option<f64>,
}

impl Prices {
    /// Returns the price of an hour on a GPU of this type, if it has one.
    pub fn of(&self, kind: &str) -> Option<f64> {
        self.gpu_hour.iter().find(|(priced, _)| Gpu::is_same_kind(kind, priced)).map(|(_, price)| *price)
    }
}

/// All the prices that the site has had, in order, each with the midnight from which it applies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PriceHistory(Vec<(Time, Prices)>);

impl PriceHistory {
    /// Makes `prices` those of the day that begins at `today`, and of later days. Returns whether that is a
    /// change.
    pub fn record(&mut self, today: Time, prices: &Prices) -> bool {
        if self.0.last().map_or(&Prices::default(), |(_, last)| last) == prices {
            return false;
        }
        // If the clock has been set back, the past still keeps its prices.
        let from = self.0.last().map_or(today, |(last, _)| today.max(*last));
        self.0.retain(|(day, _)| *day < from);
        self.0.push((from, prices.clone()));
        true
    }

    /// Returns the prices at this time. The first prices also apply to all the time before them.
    pub fn at(&self, time: Time) -> Option<&Prices> {
        self.0.iter().rfind(|(from, _)| *from <= time).or(self.0.first()).map(|(_, prices)| prices)
    }

    /// Returns the times at which the prices changed.
    pub fn changes(&self) -> impl Iterator<Item = Time> {
        self.0.iter().skip(1).map(|(from, _)| *from)
    }
}

impl PricesConfig {
    pub fn settings(
        &self,
        site: &Site,
        document: &Document,
        warnings: &mut Vec<String>,
    ) -> Result<Prices, Failure> {
        let mut gpu_hour = BTreeMap::new();
        for (kind, price) in &self.gpu_hour {
            if !(0.0..=MAX_PRICE).contains(price.get_ref()) {
                return Err(document.refuse(
                    price.span(),
                    "this is not a valid price",
                    "write a number that is 0 or more, such as 1.50",
                ));
            }
            let name = kind.get_ref();
            if !site.gpus().any(|gpu| gpu.is_kind(name)) {
                let (location, hint) = (document.location(&kind.span()), suggest(name, site.gpu_kinds()));
                warnings.push(format!("{location}: no GPU has the type {name} ({hint})"));
            }
            gpu_hour.insert(name.clone(), *price.get_ref());
        }
        let prices =
            Prices { currency: self.currency(document)?, gpu_hour, kg_co2_per_kwh: self.carbon(document)? };
        let unpriced = Vec::from_iter(site.gpu_kinds().into_iter().filter(|kind| prices.of(kind).is_none()));
        if prices.currency.is_some() && !unpriced.is_empty() {
            warnings.push(format!(
                "gpu_hour under [prices] has no price for {}, so costs don't include the hours on those GPUs",
                join(unpriced, ", ")
            ));
        }
        Ok(prices)
    }

    fn currency(&self, document: &Document) -> Result<Option<String>, Failure> {
        const HINT: &str = "write your currency under [prices], such as currency = \"EUR\"";
        let Some(kind) = self.gpu_hour.keys().next() else { return Ok(None) };
        let Some(given) = &self.currency else {
            return Err(document.refuse(kind.span(), "the prices have no currency", HINT));
        };
        let currency = given.get_ref().trim();
        if !(1..=MAX_CURRENCY_CHARACTERS).contains(&currency.chars().count())
            || currency.contains(char::is_control)
        {
            return Err(document.refuse(given.span(), "this is not a valid currency", HINT));
        }
        Ok(Some(currency.into()))
    }

    fn carbon(&self, document: &Document) -> Result<Option<f64>, Failure> {
        match &self.kg_co2_per_kwh {
            Some(given) if !(0.0..=MAX_KG_CO2_PER_KWH).contains(given.get_ref()) => Err(document.refuse(
                given.span(),
                format!("the carbon factor must be between 0 and {MAX_KG_CO2_PER_KWH} kg per kWh"),
                "for 350 grams, write 0.35",
            )),
            given => Ok(given.as_ref().map(|factor| *factor.get_ref())),
        }
    }
}
