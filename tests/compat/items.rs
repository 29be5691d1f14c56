//! What the generated code in `releases/` is written in. Each macro compiles only while an item
//! is as described.

use std::marker::PhantomData;

/// A value of any type, for code that is compiled and never run.
pub(crate) fn any<T>() -> T {
    unreachable!("the frozen items are only compiled")
}

/// Lets two types be compared without coercion.
pub(crate) fn type_of<T>(_: &T) -> PhantomData<T> {
    PhantomData
}

macro_rules! same_type {
    ($one:ty, $other:ty $(,)?) => {
        const _: std::marker::PhantomData<$one> = std::marker::PhantomData::<$other>;
    };
}

macro_rules! implements {
    ($subject:ty => $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: ?Sized + $($bounds)+>() {}
            check::<$subject>()
        };
    };
}

/// The struct has these public fields, and may have more.
macro_rules! open_struct {
    ($subject:ty => $($field:tt: $type:ty),*) => {
        const _: fn($subject) = |_value| {
            $(let _: std::marker::PhantomData<$type> = type_of(&_value.$field);)*
        };
    };
}

/// A literal with these fields makes the struct.
macro_rules! closed_struct {
    ($subject:ty => $($field:tt: $type:ty),*) => {
        open_struct! { $subject => $($field: $type),* }
        const _: fn() -> $subject = || {
            type Checked = $subject;
            Checked { $($field: any()),* }
        };
    };
}

/// One variant of an enum. A leading `..` marks a variant that is `#[non_exhaustive]`.
macro_rules! variant {
    ($subject:ident $name:ident) => {
        let _: $subject = $subject::$name;
    };
    ($subject:ident $name:ident ($($type:ty),*)) => {
        let _: fn($($type),*) -> $subject = $subject::$name;
    };
    ($subject:ident $name:ident { .. $(, $field:tt: $type:ty)* }) => {
        $(if let $subject::$name { $field: value, .. } = &any::<$subject>() {
            let _: std::marker::PhantomData<$type> = type_of(value);
        })*
        let _ = matches!(any::<$subject>(), $subject::$name { .. });
    };
    ($subject:ident $name:ident { $($field:tt: $type:ty),* }) => {
        variant! { $subject $name { .. $(, $field: $type)* } }
        let _ = $subject::$name { $($field: any()),* };
    };
}

/// The enum has these variants, and may have more.
macro_rules! open_enum {
    ($subject:ty => $($name:ident $(($($tuple:tt)*))? $({$($fields:tt)*})?),*) => {
        const _: fn() = || {
            type Checked = $subject;
            $(variant! { Checked $name $(($($tuple)*))? $({$($fields)*})? })*
        };
    };
}

/// A match on these variants is exhaustive.
macro_rules! closed_enum {
    ($subject:ty => $($name:ident $(($($tuple:tt)*))? $({$($fields:tt)*})?),*) => {
        open_enum! { $subject => $($name $(($($tuple)*))? $({$($fields)*})?),* }
        const _: fn($subject) = |value| {
            type Checked = $subject;
            match value {
                $(Checked::$name { .. } => {})*
            }
        };
    };
}

pub(crate) use {
    closed_enum, closed_struct, implements, open_enum, open_struct, same_type, variant,
};
