"""Stored responses and their items, for `previous_response_id` and `item_reference`."""
