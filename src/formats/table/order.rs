//! Whether `01/02/2026` is in January or February.

use jiff::civil::Date;

use super::date::{Day, Written};
use crate::formats::Error;
use crate::formats::options::DateOrder;
use crate::network::Quoted;

const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
/// Enough changes of date to show whether the first number or the last is the day.
const ENOUGH_DAYS: u64 = 40;

/// What a file's dates say about their order.
#[derive(Default)]
pub struct OrderEvidence {
    /// One for each of [`ORDERS`].
    tallies: [Tally; 3],
    /// The first date whose order matters, and its line.
    example: Option<(u64, String)>,
    dotted: bool,
    previous: Option<Written>,
    days: u64,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    impossible: u64,
    /// Changes of date by one day.
    next_days: u64,
    /// Those of them that took less than a day, as when a recording runs through midnight.
    midnights: u64,
}

impl OrderEvidence {
    pub fn add(&mut self, written: Written, line: u64, text: &str) {
        let Some(day @ Day::Open { numbers, dotted }) = written.day else { return };
        let previous = self.previous.replace(written);
        if previous.is_some_and(|previous| previous.day == written.day) {
            return;
        }
        self.days += 1;
        self.dotted = dotted;
        if self.example.is_none() && numbers[0] != numbers[1] {
            self.example = Some((line, text.to_owned()));
        }
        let dates = ORDERS.map(|order| day.resolve(order));
        for ((tally, order), date) in self.tallies.iter_mut().zip(ORDERS).zip(dates) {
            tally.impossible += u64::from(date.is_none() && dates != [None; 3]);
            let before = previous.and_then(|previous| Some((previous.day?.resolve(order)?, previous.clock)));
            if let Some((before, date)) = before.zip(date.map(|date| (date, written.clock))) {
                let (first, second): ((Date, _), _) = (before.min(date), before.max(date));
                let is_next = first.0.tomorrow().is_ok_and(|next| next == second.0);
                tally.next_days += u64::from(is_next);
                tally.midnights += u64::from(is_next && second.1 < first.1);
            }
        }
    }

    /// Whether more dates could not change the answer.
    pub fn is_enough(&self) -> bool {
        let [dmy, mdy, ymd] = self.tallies;
        dmy.impossible + mdy.impossible > 0 && (ymd.impossible > 0 || self.days > ENOUGH_DAYS)
    }

    /// The order, with the reason if it is a judgement that the user should hear of.
    pub fn decide(&self, of_other_files: Option<DateOrder>) -> Result<(DateOrder, Option<&'static str>), Error> {
        const BY_RHYTHM: Option<&str> = Some("since only then do the rows run on from one day to the next");
        let [dmy, mdy, ymd] = self.tallies;
        if ymd.impossible == 0 && ymd.next_days > dmy.next_days.max(mdy.next_days) {
            return Ok((DateOrder::Ymd, BY_RHYTHM));
        }
        if dmy.impossible != mdy.impossible {
            return Ok((if dmy.impossible < mdy.impossible { DateOrder::Dmy } else { DateOrder::Mdy }, None));
        }
        match (dmy.midnights, mdy.midnights, of_other_files, &self.example) {
            (1.., 0, ..) => Ok((DateOrder::Dmy, BY_RHYTHM)),
            (0, 1.., ..) => Ok((DateOrder::Mdy, BY_RHYTHM)),
            (_, _, Some(order), _) => Ok((order, None)),
            // Nobody writes the month first with dots.
            (.., Some((line, text))) if !self.dotted => Err(Error::Line { line: *line, cause: ambiguity(text) }),
            _ => Ok((DateOrder::Dmy, None)),
        }
    }
}

pub fn ambiguity(text: &str) -> String {
    format!("{} could have the day or the month first; give --date-order dmy or --date-order mdy", Quoted(text))
}
