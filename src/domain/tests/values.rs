//! Ids, money and times.

use jiff::Timestamp;

use super::*;

#[test]
fn only_a_prefix_and_32_hex_digits_are_an_id() {
    let digits = "0123456789abcdef".repeat(2);
    let id = format!("pay_{digits}");
    assert_eq!(kind_of_id(&id), Some(Kind::Charge));
    assert_eq!(serial(&id), digits);
    assert_eq!(serial_of("pay_", &id), Some(&*digits));
    for text in [&id[..35], &id.replace('f', "g"), &digits] {
        assert_eq!(kind_of_id(text), None, "{text}");
    }
}

#[test]
fn a_bound_beyond_the_time_of_any_id_still_sorts() {
    assert_eq!(first_id_at(Kind::Charge, Time(-1)), "pay_000000000000");
    assert_eq!(
        first_id_at(Kind::Charge, Time(i64::MAX)),
        "pay_ffffffffffff"
    );
}

#[test]
fn order_ids_that_look_the_same_name_the_same_order() {
    assert_eq!(order_key(" order-17 "), "order-17");
    assert_eq!(order_key(" \u{1112}\u{1161}\u{11ab}"), "한");
}

#[test]
fn a_gateways_sum_counts_only_in_our_currency_and_within_our_bounds() {
    let won = Currency::parse("KRW").unwrap();
    for (amount, currency, counts) in [
        (9_007_199_254_740_991, "KRW", true),
        (9_007_199_254_740_992, "KRW", false),
        (0, "KRW", false),
        (5, "USD", false),
    ] {
        let currency = currency.into();
        let counted = GatewayMoney { amount, currency }.amount_in(won);
        assert_eq!(counted, counts.then_some(amount));
    }
}

#[test]
fn a_gateways_sum_is_shown_whatever_it_is() {
    for (amount, currency, shown) in [
        (-150, "USD", "-1.50 USD"),
        (0, "USD", "0.00 USD"),
        (150, "dollars", "150 dollars"),
    ] {
        let currency = currency.into();
        assert_eq!(GatewayMoney { amount, currency }.to_string(), shown);
    }
}

#[test]
fn a_time_is_rfc_3339_in_utc_both_ways() {
    assert_eq!(json!(Time(1500)), "1970-01-01T00:00:01.500Z");
    let read: Time = serde_json::from_value(json!("1970-01-01T09:00:01.5+09:00")).unwrap();
    assert_eq!(read, Time(1500));
}

#[test]
fn a_bound_between_two_milliseconds_is_rounded_up() {
    for (nanoseconds, millisecond) in [(2_000_000, 2), (2_000_001, 3)] {
        let timestamp = Timestamp::from_nanosecond(nanoseconds).unwrap();
        assert_eq!(Time::at_or_after(timestamp), Time(millisecond));
    }
}

#[test]
fn a_time_out_of_range_is_shown_as_the_nearest_one() {
    assert_eq!(Time(i64::MIN).timestamp(), Timestamp::MIN);
    assert_eq!(Time(i64::MAX).timestamp(), Timestamp::MAX);
}
