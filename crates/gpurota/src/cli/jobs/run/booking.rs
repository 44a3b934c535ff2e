//! The booking that `rota run --book` makes for its job.

use cli_core::{PROGRAM_NAME, output};
use model::{BookingId, Failure, Submission};
use protocol::{BookingChange, Client};

/// A booking whose job has not been queued yet. Dropping it releases the booking.
pub(super) struct NewBooking(Option<BookingId>);

impl NewBooking {
    /// Books what the job needs. Returns `None` if the job can run without a new booking.
    pub fn make(client: &mut Client, submission: &Submission) -> Result<Option<Self>, Failure> {
        let Some(booking) = client.book_for_job(submission.clone())? else { return Ok(None) };
        let id = booking.id;
        let what = booking.describe(&output::clock());
        output::message(
            PROGRAM_NAME,
            format_args!("booked {what}; run `rota bookings release {id}` to end the booking early"),
        );
        Ok(Some(Self(Some(id))))
    }

    /// Keeps the booking, since its job has been queued.
    pub fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for NewBooking {
    fn drop(&mut self) {
        let Some(id) = self.0 else { return };
        let release = BookingChange::Release { with_later_repeats: false };
        if Client::connect().and_then(|mut client| client.change_booking(id, release)).is_ok() {
            output::message(
                PROGRAM_NAME,
                format_args!("released booking {id}, because the job was not submitted"),
            );
        }
    }
}
