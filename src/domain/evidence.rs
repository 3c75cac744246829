//! What can be learnt about an operation. Everybody gathers evidence; only `decide` judges it.

use super::{
    Deposit, ExternalEvent, GatewayMoney, Money, Operation, Pause, Reason, Summary, Time,
    state::named_enum,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    /// The gateway's word that the money moved.
    Moved(Receipt),
    /// The gateway's word that the money did not move, and never will.
    Failed(Failure),
    /// The gateway's word that a charge waits for the buyer, or is held.
    Paused(Pause),
    /// The same, in answer to a question that was asked when the charge was final already.
    StillOpen,
    /// None of this sender's attempts moved money. That says nothing about another sender's.
    Refused {
        sender: Sender,
        refusal: Refusal,
        code: Option<String>,
        /// As in `Failure`.
        message: Option<String>,
    },
    /// One of a sender's attempts may have moved money.
    Doubtful {
        doubt: Doubt,
        code: Option<String>,
        pg_ref: Option<String>,
    },
    /// The operation's own record showed that no attempt can have arrived.
    NeverSent,
    /// The gateway answered, and cannot say.
    Inconclusive,
    /// The gateway is at work on it, and will settle it itself.
    Working,
    /// The gateway says that the money moved, in a reply that is of no use as proof.
    Unreadable,
    /// The gateway could not be asked.
    Unreachable,
    /// The adapter cannot do this without a person.
    NeedsOperator { code: String },
}

/// The operation that evidence is about, as it stood before the evidence was gathered.
#[derive(Clone, Debug)]
pub struct About {
    pub payment_id: String,
    pub id: String,
    /// Proof binds only the gateway that gave it, and a payment can move to another.
    pub gateway: String,
    /// Its count of inconclusive answers.
    pub attempts: u32,
}

impl From<&Operation> for About {
    fn from(operation: &Operation) -> About {
        About {
            payment_id: operation.payment_id().to_owned(),
            id: operation.id.clone(),
            gateway: operation.gateway.clone(),
            attempts: operation.schedule.attempts,
        }
    }
}

/// The gateway's answer to a lookup or an abort.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Moved(Receipt),
    /// Final: no request still on its way can change it.
    Failed(Failure),
    /// Only for a charge whose terms allow this wait, or a virtual account.
    Paused(Pause),
    /// No money has moved so far, but a request still on its way could move it.
    Absent,
    /// The gateway cannot say.
    Unknown,
    /// The gateway is at work on it, and will settle it itself.
    Working,
    /// The gateway says that the money moved, but not what or under which reference. It holds why.
    Unreadable(String),
}

impl From<Finding> for Evidence {
    fn from(finding: Finding) -> Evidence {
        match finding {
            Finding::Moved(receipt) => Evidence::Moved(receipt),
            Finding::Failed(failure) => Evidence::Failed(failure),
            Finding::Paused(pause) => Evidence::Paused(pause),
            Finding::Absent | Finding::Unknown => Evidence::Inconclusive,
            Finding::Working => Evidence::Working,
            Finding::Unreadable(_) => Evidence::Unreadable,
        }
    }
}

named_enum!(
    /// What the gateway said. Only `MOVED` and `FAILED` are proof.
    Lookup { Moved, Failed, Absent, Unknown, Working, Unanswered, Waiting }
);

impl Lookup {
    pub fn of(answer: Option<&Finding>) -> Lookup {
        match answer {
            Some(Finding::Moved(it)) if it.unread.is_some() => Lookup::Unanswered,
            Some(Finding::Moved(_)) => Lookup::Moved,
            Some(Finding::Failed(_)) => Lookup::Failed,
            Some(Finding::Paused(_)) => Lookup::Waiting,
            Some(Finding::Absent) => Lookup::Absent,
            Some(Finding::Unknown) => Lookup::Unknown,
            Some(Finding::Working) => Lookup::Working,
            Some(Finding::Unreadable(_)) | None => Lookup::Unanswered,
        }
    }
}

impl Finding {
    pub fn receipt(&self) -> Option<&Receipt> {
        match self {
            Finding::Moved(receipt) => Some(receipt),
            _ => None,
        }
    }

    /// Whether an operator's later decision must be held against it, should the gateway then be down.
    pub fn is_binding(&self) -> bool {
        !matches!(self, Finding::Absent | Finding::Unknown)
    }
}

/// Proof that money moved. What the gateway did not state is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipt {
    pub pg_ref: String,
    /// In ISO 4217 minor units.
    pub amount: Option<i64>,
    pub currency: Option<String>,
    pub at: Option<Time>,
    pub external: Vec<ExternalEvent>,
    /// Why `external` may lack something, if it may.
    pub unread: Option<String>,
    pub summary: Summary,
    /// The tax-free part of a charge, as it was before any refund.
    pub tax_free: Option<i64>,
    /// Set when the money came by a transfer that the bank can take back.
    pub deposit: Option<Deposit>,
    /// For the answer to a question, when that was asked. The answer is at least as new.
    pub asked_at: Time,
}

impl Receipt {
    pub fn matches(&self, money: Money) -> bool {
        let same_currency = |code: &String| code.eq_ignore_ascii_case(money.currency.code());
        self.amount.is_none_or(|amount| amount == money.amount)
            && self.currency.as_ref().is_none_or(same_currency)
    }

    /// What the gateway moved, if that is not what was `asked`.
    pub fn difference_from(&self, asked: Money) -> Option<GatewayMoney> {
        let currency = self.currency.as_deref().unwrap_or(asked.currency.code());
        (!self.matches(asked)).then(|| GatewayMoney {
            amount: self.amount.unwrap_or(asked.amount),
            currency: match currency.len() {
                3 => storable(&currency.to_ascii_uppercase()),
                _ => storable(currency),
            },
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// Named as for a charge. A failed refund is always `REFUND_DECLINED`.
    pub reason: Reason,
    pub code: Option<String>,
    /// The gateway's words for the buyer. Only a known decline has them: others can quote secrets.
    pub message: Option<String>,
}

impl Failure {
    pub fn new(reason: Reason, code: Option<String>) -> Failure {
        Failure {
            reason,
            code,
            message: None,
        }
    }

    pub fn declined(code: Option<String>) -> Failure {
        Failure::new(Reason::CardDeclined, code)
    }

    pub fn not_charged(code: Option<String>) -> Failure {
        Failure::new(Reason::NotCharged, code)
    }
}

/// Why an attempt was certainly not processed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The bank or the gateway said no to this request, which is not a word on the operation.
    TurnedDown(Reason),
    BadRequest,
    Unauthorized,
    /// No connection, or a rate limit.
    Unavailable,
    /// Our own breaker let no attempt out.
    CircuitOpen,
}

/// Why an attempt may have moved money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    Timeout,
    /// A reset, a 5xx, or a reply that we do not understand.
    Error,
    /// The same, and a repeat of the request would only get the same reply.
    Unclear,
    /// Accepted, with the result to follow.
    Processing,
}

/// Tells one run of attempts from any other, on any instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sender(pub i64);

impl Sender {
    pub fn new() -> Sender {
        Sender(uuid::Uuid::new_v4().as_u64_pair().1 as i64)
    }
}

/// What must be committed before the call that moves the money.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prepared {
    pub pg_ref: Option<String>,
    /// Stored in the clear, so never a secret.
    pub memo: Option<String>,
}

/// A gateway's text, made safe to store: PostgreSQL refuses NUL, and would do so on every retry.
pub fn storable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(255).collect()
}
