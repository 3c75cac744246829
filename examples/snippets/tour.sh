#!/bin/sh
# sh tour.sh ORDER_ID
set -eu
order=$1

api() {
    path=$1
    shift
    curl --silent --show-error --fail-with-body --write-out '\n' \
        "${PAYONCE_URL:-http://127.0.0.1:8080}$path" \
        -H "Authorization: Bearer ${PAYONCE_API_KEY:-}" -H 'Content-Type: application/json' "$@"
}

# Pay. Sending this again, with the same key, charges nothing more.
body=$(jq -n --arg order "$order" '{orderId: $order, amount: 42000, acknowledgeWithin: 300}')
payment=$(api /payments -H "Idempotency-Key: pay-$order" -d "$body") || { echo "$payment"; exit 1; }
id=$(printf %s "$payment" | jq -r .paymentId)

# If it is UNKNOWN, wait for it to settle.
api "/payments/$id?wait=30"

# Keep the money. Deliver only after this 200.
api "/payments/$id/acknowledge" -X POST

# Give a part back.
api "/payments/$id/refunds" -H "Idempotency-Key: refund-$order-1" -d '{"amount": 5000}'

# Give back whatever the buyer has still paid.
api "/payments/$id/cancel" -X POST
